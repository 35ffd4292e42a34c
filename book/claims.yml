# The papers' claims in our words, by the numbers that `report.Claim` takes. Margins are quoted.
# A label names the claim's primary part.
AEA:
  1:
    label: "CIFAR-10-C: AEA over TENT"
    says: On CIFAR-10-C, AEA's error is lower than TTT's by 1.4 points, TEA's by 2.5 and TENT's by 4.5.
  2:
    label: "CIFAR-100-C: AEA over TENT"
    says: On CIFAR-100-C, AEA leads SHOT by 0.9 points and TENT by 4.6.
  3:
    label: "TinyImageNet-C: AEA over TENT"
    says: On TinyImageNet-C, AEA leads SHOT by 1.2 points and TENT by 2.3.
  4:
    label: "PACS: AEA over TENT"
    says: On PACS, AEA leads TENT by 2.04 points, and is the best on each of the four styles.
  5:
    label: "AEA's energy term helps"
    says: Both terms help. SFEA gains 3.3 points on CIFAR-10-C and 1.8 on CIFAR-100-C, and LCS another 1.2 and 2.8.
  6:
    label: "SFEA helps when all layers train"
    says: Both terms still help, by 0.9 and 1.1 points, when the whole feature extractor trains.
  7:
    label: "SFEA narrows the energy gap"
    says: Corruption raises the energy of every class. TENT hardly narrows that gap, from 3.41 to 3.19 nats; SFEA takes it to 2.45, and LCS to 1.55.
  8:
    label: "Accuracy rises as the gap narrows"
    says: As the gap narrows, accuracy rises and entropy falls.
  9:
    label: "SFEA nears an oracle's gap"
    says: With SFEA, both gap and accuracy are nearer to those of an oracle that knows the source's energy.
  10:
    label: "AEA leads most at the start"
    says: On Gaussian noise, AEA leads its baselines all along the stream, and most clearly at its start.
  11:
    label: "Features align sooner"
    says: AEA brings corrupted features to the clean ones sooner than TENT does, and LCS separates the classes better.
  12:
    label: "Softplus over hinge"
    says: The softplus is better than a hinge, by 0.2 points at λ₁ = 1 and 0.8 at λ₁ = 2.
  13:
    label: "AEA over TENT at nearby settings"
    says: AEA leads its baselines over a range of each hyperparameter, and is best near λ₁ = 1 and λ₂ = 25. The text gives no ranges, so those here are ours.
  14:
    label: "ImageNet-C: AEA over TENT"
    says: On all of ImageNet-C, AEA leads SAR by 0.6 points and TENT by 2.1.
  15:
    label: "Short ImageNet-C: AEA over SHOT"
    says: On a fifth of ImageNet-C, AEA's lead grows, to 4.0 points over SHOT and 5.5 over TENT.
  16:
    label: "Transformer: AEA over TENT"
    says: AEA works on transformers. With ViT-S/16 on CIFAR-10-C it leads TENT by 1.3 points and SAR by 1.7, and with ViT-B/16 on ImageNet-C it is the best.
  17:
    label: "Segmentation: AEA over TENT"
    says: In segmentation, AEA leads TENT by 0.9 points of mIoU, and is the best in each of five cities.
  18:
    label: "30 % of the target: AEA over SHOT"
    says: After 30 % of the target, AEA leads SHOT by 6.9 points, and by 1.9 if SHOT gets all of it.
  19:
    label: "More accurate in the same time"
    says: AEA needs about TENT's memory, and reaches a high accuracy in less time.
  20:
    label: "Continual: AEA over TENT"
    says: On a continual stream, with restoration, AEA leads SAR by 1.9 points, TENT by 2.6 and CoTTA by 2.7.
  21:
    label: "No more variable than TENT"
    says: AEA's results vary between trials no more than TENT's.
ReTTA:
  22:
    label: "Shuffled: ReTTA over DeYO"
    says: On shuffled ImageNet-C, ReTTA leads DeYO by 0.6 points, EATA by 1.4, TENT by 6.1 and AEA by 9.7.
  23:
    label: "Energy alone trails TENT"
    says: Energy alone does not suffice. TEA is 10.5 points behind TENT, and under label shift it is worse than not adapting.
  24:
    label: "Label shift: ReTTA over DeYO"
    says: Under label shift ReTTA leads DeYO by 3.6 points with GroupNorm and by 2.5 on a ViT.
  25:
    label: "More images near zero entropy"
    says: ReTTA brings more images to a low energy and an entropy near zero than entropy minimisation does.
  26:
    label: "Images follow Theorem 1"
    says: Real images lie on or between the curves of Theorem 1, and the right answers near that of k = 1.
  27:
    label: "λ₁ is about 1 on noise"
    says: λ₁ follows the shift. It is about 1 on noise, and small on contrast.
  28:
    label: "λ₂ = 1 is the best"
    says: Accuracy is highest at λ₂ = 1.
  29:
    label: "Sliced over plain score matching"
    says: Sliced score matching is better than the plain form, and than the variance-reduced one by about 0.1 points.
