# One command, with `az` signed in.
parameters:
  - name: title
    type: string
  - name: command
    type: string
  - name: condition
    type: string
    default: succeeded()

steps:
  - task: AzureCLI@2
    displayName: ${{ parameters.title }}
    condition: ${{ parameters.condition }}
    inputs:
      azureSubscription: $(VHD_ARM_SERVICE_CONNECTION)
      scriptType: bash
      scriptLocation: inlineScript
      inlineScript: exec ${{ parameters.command }}
      # A federated sign-in would expire during a build. The task refuses this input with any
      # other kind of service connection, so remove it if yours has a managed identity or a key.
      keepAzSessionActive: true
    env:
      # A secret variable reaches `vhd` only if it is named here. Add those of your own steps.
      UA_TOKEN: $(UA_TOKEN)
