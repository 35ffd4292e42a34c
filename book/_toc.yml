format: jb-book
root: intro
parts:
  - caption: AEA
    chapters:
      - file: generated/aea_table_01_cifar10
  - caption: Guide
    chapters:
      - file: guide/adapting
      - file: guide/methods
      - file: guide/own_loss
      - file: guide/running
      - file: generated/speed
      - file: guide/records
      - file: guide/contributing
      - file: references
