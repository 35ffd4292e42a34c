format: jb-book
root: generated/front_page
parts:
  - caption: The ideas
    chapters:
      - file: generated/chapter_problem
      - file: generated/chapter_energy
      - file: generated/chapter_aea
      - file: generated/chapter_retta
      - file: generated/chapter_methods
  - caption: What held
    chapters:
      - file: generated/what_helps
      - file: generated/advice
      - file: generated/claims
      - file: generated/by_number
      - file: generated/verdict_rule
      - file: generated/aea_step_length
      - file: generated/head_to_head
      - file: generated/baselines
      - file: generated/when_it_hurts
      - file: generated/cross_check
      - file: generated/chapter_notes
  - caption: "AEA: does it work?"
    chapters:
      - file: generated/aea_table_01_cifar10
      - file: generated/aea_table_02_cifar100
      - file: generated/aea_table_03_tinyimagenet
      - file: generated/aea_table_04_pacs
      - file: generated/aea_table_09_imagenet
      - file: generated/aea_table_10_imagenet_short
      - file: generated/aea_table_11_transformers
      - file: generated/aea_table_05_loss_terms
      - file: generated/aea_figure_05_accuracy_by_batch
      - file: generated/aea_figure_12_accuracy_by_time
      - file: generated/aea_table_18_memory
      - file: generated/aea_table_12_segmentation
      - file: generated/aea_table_13_source_free
      - file: generated/aea_table_19_continual
  - caption: "AEA: does the setting matter?"
    chapters:
      - file: generated/aea_figure_06_sweeps
      - file: generated/aea_figure_11_grid
      - file: generated/aea_table_07_hinge
      - file: generated/aea_table_14_parameters
  - caption: "AEA: why?"
    chapters:
      - file: generated/aea_figure_01_overview
      - file: generated/aea_figure_08_energy_by_class
      - file: generated/aea_table_06_energy_gap
      - file: generated/aea_figure_10_entropy_terms
      - file: generated/aea_figure_02_oracle
      - file: generated/aea_figure_03_level_and_direction
      - file: generated/aea_figure_04_virtual_logit
      - file: generated/aea_figure_09_lcs
      - file: generated/aea_table_08_feature_distance
      - file: generated/aea_figure_07_tsne
  - caption: ReTTA
    chapters:
      - file: generated/retta_readings
      - file: generated/retta_table_01_mild
      - file: generated/retta_table_02_label_shift
      - file: generated/retta_figure_collapse
      - file: generated/retta_figure_zoom_fog
      - file: generated/retta_table_03_terms
      - file: generated/retta_table_04_bases
      - file: generated/retta_table_05_natural_shifts
      - file: generated/retta_table_06_lifelong
      - file: generated/retta_figure_lambda1
      - file: generated/retta_figure_tcc
      - file: generated/retta_figure_ssm_variants
      - file: generated/retta_figure_projections
      - file: generated/retta_figure_lambda2
      - file: generated/retta_figure_energy_entropy
      - file: generated/retta_figure_theorem
  - caption: Guide
    chapters:
      - file: guide/running
      - file: guide/paper_scale
      - file: generated/guide_own_model
      - file: generated/guide_new_loss
      - file: guide/own_method
      - file: guide/benchmarks
      - file: guide/your_files
      - file: guide/adapting
      - file: guide/methods
      - file: guide/api
      - file: generated/speed
      - file: guide/records
      - file: guide/contributing
      - file: guide/citing
      - file: references
