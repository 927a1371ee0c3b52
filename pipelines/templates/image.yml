# Builds, tests, scans and perhaps publishes each target on an agent of its own. It follows a job `plan`,
# whose step `targets` ran `vhd matrix --format ado`, and whose step `version`, if it has one,
# ran `vhd release next`.
parameters:
  - name: publish
    type: boolean
  - name: maxParallel
    type: number
    default: "4"
  - name: buildFlags
    type: string
    default: ""

jobs:
  - job: image
    displayName: Image
    dependsOn: plan
    # An empty matrix would still run one job, and a fork's pull request gets no service connection.
    condition: and(succeeded(), ne(dependencies.plan.outputs['targets.VHD_TARGET_COUNT'], '0'), ne(variables['System.PullRequest.IsFork'], 'True'))
    strategy:
      matrix: $[ dependencies.plan.outputs['targets.VHD_MATRIX'] ]
      maxParallel: ${{ parameters.maxParallel }}
    # Keep this below the age at which `vhd gc` takes a build for dead.
    timeoutInMinutes: "360"
    cancelTimeoutInMinutes: "15"
    workspace:
      clean: all
    variables:
      IMAGE_VERSION: $[ coalesce(dependencies.plan.outputs['version.VHD_VERSION'], 'today') ]
      VHD_RUN_ID: $(Build.BuildId)-$(System.JobId)-$(System.JobAttempt)
      VHD_OUT: $(Build.ArtifactStagingDirectory)
    steps:
      - template: agent.yml
        parameters:
          programs: packer az scanner
      - template: signed-in.yml
        parameters:
          title: Build a candidate
          command: vhd build "$VHD_TARGET" --builder azure --image-version "$IMAGE_VERSION" --out "$VHD_OUT" ${{ parameters.buildFlags }}
      - template: signed-in.yml
        parameters:
          title: Boot and check it
          command: vhd test "$VHD_OUT/$VHD_TARGET" --junit "$VHD_OUT/junit.xml"
      - bash: exec bash pipelines/scripts/scan.sh "$VHD_OUT/$VHD_TARGET"
        displayName: Scan it for known vulnerabilities
      - ${{ if parameters.publish }}:
          - template: signed-in.yml
            parameters:
              title: Publish it
              command: vhd publish "$VHD_OUT/$VHD_TARGET"
      # The agent kills a cancelled step long before Packer could clean up.
      - template: signed-in.yml
        parameters:
          title: Delete temporary resources
          command: vhd gc --run "$VHD_RUN_ID" --delete
          condition: always()
      - template: results.yml
      - publish: $(VHD_OUT)
        displayName: Keep the records
        artifact: $(VHD_TARGET)-$(System.JobAttempt)
        condition: succeededOrFailed()
