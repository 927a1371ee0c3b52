# Where the pipelines build. Fill these in, or replace them with `- group: YOUR_VARIABLE_GROUP`.
# An empty value leaves the choice to `azure.*` in the manifest.
variables:
  # An Azure Resource Manager service connection.
  - name: VHD_ARM_SERVICE_CONNECTION
    value: node-images
  # Linux agents with `vhd`, `packer`, `az` and `git`; see templates/agent.yml.
  - name: POOL_NAME
    value: Default
  # The gallery's resource group, its name, and the region to build in.
  - name: AZURE_RESOURCE_GROUP_NAME
    value: ""
  - name: SIG_GALLERY_NAME
    value: ""
  - name: PACKER_BUILD_LOCATION
    value: ""
  # Optional: `REGION=COUNT,...` to replicate releases to.
  - name: REPLICATIONS
    value: ""
  # Optional: the URL of a container that also gets each release as a VHD.
  - name: CLASSIC_BLOB
    value: ""
