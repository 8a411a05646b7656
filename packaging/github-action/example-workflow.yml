# Copy this to .github/workflows/, and replace OWNER and REF with where you keep tfcoroner.
name: Terraform

on:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  apply:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: hashicorp/setup-terraform@v3
        with:
          # The wrapper reports status 2 as success, and a Go fatal error ends with 2.
          terraform_wrapper: false
      - uses: OWNER/tfcoroner/packaging/github-action@REF
        with:
          run: |
            terraform init -input=false
            terraform apply -input=false -auto-approve
          deadline: 50m
          upload-bundle: true
      # A state that could not be saved is lost with the runner. See docs/jobs/errored-state.md.
      - shell: bash
        run: |
          files=$(find . -name errored.tfstate)
          [ -n "$files" ] || exit 0
          : "${STATE_PASSPHRASE:?is not set}"
          tar -czf - -T - <<<"$files" | openssl enc -aes-256-cbc -pbkdf2 -pass env:STATE_PASSPHRASE -out errored-state.enc
        if: failure() || cancelled()
        env:
          STATE_PASSPHRASE: ${{ secrets.STATE_PASSPHRASE }}
      - uses: actions/upload-artifact@v4
        if: failure() || cancelled()
        with:
          name: errored-state
          path: errored-state.enc
          if-no-files-found: ignore
