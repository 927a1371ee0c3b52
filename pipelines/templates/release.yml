# A release of one OS family: the version is chosen once, and every target gets it.
parameters:
  - name: family
    type: string
  - name: targets
    type: string

jobs:
  - job: plan
    displayName: Plan
    variables:
      # Typed by whoever starts the run, so scripts get it as a variable and never as text.
      VHD_SELECTOR: ${{ parameters.targets }}
    steps:
      - template: agent.yml
      - bash: exec vhd lint
        displayName: Lint
      - bash: exec vhd matrix "$VHD_SELECTOR" --family ${{ parameters.family }} --format ado
        name: targets
        displayName: List the targets
      # For a hotfix, set the variable HOTFIX_OF to the released version when you start the run.
      - template: signed-in.yml
        parameters:
          name: version
          title: Choose the version
          command: vhd release next "$VHD_SELECTOR" --family ${{ parameters.family }} --hotfix "$HOTFIX_OF"
          condition: and(succeeded(), ne(variables['VHD_TARGET_COUNT'], '0'))

  - template: image.yml
    parameters:
      publish: true
