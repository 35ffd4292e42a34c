# Short names and words of the trade. Each page on the site lists those that it uses.
AdaDEM: Adaptive decoupled entropy minimisation. It gives every image's gradient the same length, and pushes only beyond what is usual for the class.
AEA: Adaptive energy alignment, the method of the first paper. It is TENT with two more terms, SFEA and LCS.
BatchNorm: A layer that standardises each channel with a mean and a variance taken over many images.
bfloat16: A number format with half the bits of the usual float32. It is less exact, and faster on some machines.
BN: The method that learns nothing, and only gives BatchNorm layers the statistics of each test batch.
CIFAR-10-C: The 10,000 small test images of CIFAR-10, under each of fifteen corruptions such as noise, blur and fog.
CIFAR-100-C: The 10,000 small test images of CIFAR-100, under each of fifteen corruptions such as noise, blur and fog.
CMF: Continual momentum filtering. It is ROID, pulled towards a filtered copy of the model.
collapse: A model has collapsed when it predicts only a few classes, whatever it is shown.
COME: Conservatively minimising entropy. It allows the model to answer that it does not know.
Conjugate PL: Training on soft pseudo-labels that are derived from the loss with which the model was trained.
CoTTA: Continual test-time adaptation. A slowly moving copy of the model teaches it, and a few weights are restored at each step.
DeYO: Destroy your object. It lowers entropy only on sure images whose prediction depends on the object's shape.
EATA: Efficient anti-forgetting test-time adaptation. It lowers entropy only on sure images that are unlike the earlier ones.
EM: Entropy minimisation, which trains a model to be surer of its own answers.
GroupNorm: A layer that standardises groups of channels within one image, so the rest of the batch plays no part.
ImageNet-C: ImageNet's 50,000 validation images, under each of fifteen corruptions such as noise, blur and fog.
label shift: A stream in which the classes come in long runs, so that a batch holds only one or two.
LayerNorm: A layer that standardises each token's features, so the rest of the batch plays no part.
LCS: Logit cosine similarity, AEA's second term. It turns a sure image's logits towards those typical of its class.
logits: A classifier's outputs before the softmax, one for each class.
MEMO: A method that adapts to one image at a time, by making its predictions agree over augmented copies.
mIoU: Mean intersection over union, the score of a segmentation. It is the overlap of the predicted and the true region, averaged over classes.
nats: The unit of entropy and energy when logarithms are natural.
NCTTA: Neural collapse in test-time adaptation. It lowers entropy on sure images, and turns their features towards the weights of the likeliest classes.
NOTE: A method that learns from a memory of test images in which the predicted classes are balanced.
PACS: Pictures of seven classes in four styles, which are photograph, art painting, cartoon and sketch.
ReTTA: The method of the second paper, “Rethinking entropy in test-time adaptation”. It is DeYO with two more terms, SSM and TCC.
ROID: A method that weighs images by sureness and variety, pulls the weights back towards the original ones, and corrects for the batch's classes.
RoTTA: Robust test-time adaptation. A slowly moving teacher learns from a class-balanced memory of recent images.
SAR: Sharpness-aware and reliable entropy minimisation. It learns from sure images, seeks flat minima, and resets after a collapse.
SFEA: Source-free energy alignment, AEA's energy term. It pulls a batch's energies down to the mean of their lower half.
SGD: Stochastic gradient descent.
SHOT: Source hypothesis transfer. It trains all but the last layer to give answers that are sure and varied.
SLURM: The scheduler that many computing clusters use to share their machines.
Source: The model as it was trained, with no adaptation.
SSM: Sliced score matching, ReTTA's energy term. It shapes the energy so that the test images become likely.
steady: Our own setting for unknown streams, and the library's default. It adapts only while that looks better than not.
T3A: Test-time template adjuster. It replaces the last layer by the mean features of each class's surest images.
TCC: Targeted class convergence, ReTTA's second term. It takes the predicted class as if it were the label.
TEA: Test-time energy adaptation. It lowers the energy of the test images, and raises that of images drawn from the model.
TENT: Test entropy minimisation. It lowers the entropy of each batch, and trains only the norm layers' scales and shifts.
t-SNE: A way to draw many-dimensional points in a plane, so that neighbours stay neighbours.
timm: PyTorch Image Models, a library of image classifiers and their trained weights.
TTAB: A benchmark of test-time adaptation, on whose code and settings AEA builds.
TTT: Test-time training. It keeps learning a side task on the test images, which is to tell how they were rotated.
ViT: Vision transformer, a classifier that reads an image as a sequence of patches.
wnid: The code that ImageNet gives a class, such as n01440764 for the fish tench.
ZeroSiam: A method that lowers entropy behind an extra trained matrix, whose answers must stay near the model's own.
