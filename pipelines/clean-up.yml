# Deletes what builds left behind when their agent died, and old candidates.
trigger: none
pr: none
schedules:
  - cron: "30 */6 * * *"
    displayName: Every six hours
    branches:
      include: [main]
    always: true

variables:
  - template: settings.yml

pool:
  name: $(POOL_NAME)

jobs:
  - job: clean_up
    displayName: Clean up
    steps:
      - template: templates/agent.yml
      - template: templates/signed-in.yml
        parameters:
          name: gc
          title: Delete leftovers
          command: vhd gc --delete
