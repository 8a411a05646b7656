name: tfcoroner
description: Runs Terraform or OpenTofu, and says why if it or a provider dies.

inputs:
  run:
    description: The Bash script to run, such as `terraform apply -auto-approve`.
    required: true
  working-directory:
    description: Where to run it.
    default: .
  guard:
    description: >-
      Makes Terraform save its state and free its lock before it is killed. With `cancel` it does so when
      the job is cancelled, with `memory` when memory is about to run out, with `true` in both cases, and
      with `false` in neither.
    default: cancel
  tf-log:
    description: With `false`, TF_LOG is left off when the job has not set it.
    default: "true"
  warn:
    description: With `false`, no warning is printed when the run stalls or its memory nears the limit.
    default: "true"
  deadline:
    description: >-
      After this long, such as `55m`, Terraform is interrupted once, to save its state and free its lock.
      Leave it some minutes before the job's own `timeout-minutes`.
    default: ""
  upload-bundle:
    description: With `true`, an incident's bundle is kept as an artifact of the workflow run.
    default: "false"
  upload-url:
    description: >-
      The fleet's bucket, such as `s3://BUCKET/PREFIX`. It gets each incident, a record of each run, and a
      record as the run goes, which outlives a runner that is lost.
    default: ""
  upload-region:
    description: The region of an S3 bucket outside us-east-1.
    default: ""
  upload-endpoint:
    description: The address of a server other than the cloud's own.
    default: ""
  upload-credentials:
    description: >-
      A secret that holds the bucket's keys, as lines of NAME=VALUE or as Google's JSON key. Without it, the
      job's own credentials are used.
    default: ""
  webhook-url:
    description: A secret that holds the address to which each incident is posted.
    default: ""
  webhook-secret:
    description: A secret with which each post is signed.
    default: ""
  webhook-format:
    description: Either `json` or `slack`. The default is `json`.
    default: ""
  python:
    description: The Python, 3.11 or later, to install tfcoroner with when there is no tarball.
    default: python3
  tarball-url:
    description: The address of a tarball from `make dist`. It needs no Python, and can read the journal.
    default: ""
  tarball-sha256:
    description: That tarball's SHA-256, from SHA256SUMS.
    default: ""

outputs:
  bundle-dir:
    description: The folder that holds a bundle for each incident. It is empty when nothing died.
    value: ${{ steps.install.outputs.bundle-dir }}

runs:
  using: composite
  steps:
    - id: install
      name: Install tfcoroner
      shell: bash
      env:
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_TARBALL_URL: ${{ inputs.tarball-url }}
        INPUT_TARBALL_SHA256: ${{ inputs.tarball-sha256 }}
      run: |
        bundles=$(mktemp -d "$RUNNER_TEMP/tfcoroner-XXXXXXXX")
        echo "bundle-dir=$bundles" >>"$GITHUB_OUTPUT"
        echo "artifact=${bundles##*/}" >>"$GITHUB_OUTPUT"
        folder=$RUNNER_TEMP/tfcoroner
        [ -x "$folder/bin/tfcoroner" ] && exit
        give_up() {
          rm -rf "$folder"
          echo "::warning title=tfcoroner::It could not be installed, so the command runs unwatched. $1"
          exit
        }
        if [ -n "$INPUT_TARBALL_URL" ]; then
          tarball=$folder/download.tar.gz
          mkdir -p "$folder"
          curl --fail --silent --show-error --location --retry 3 --max-time 120 --output "$tarball" --url "$INPUT_TARBALL_URL" ||
            give_up "The tarball could not be downloaded."
          read -r actual _ < <(sha256sum <"$tarball")
          read -r wanted _ <<<"${INPUT_TARBALL_SHA256,,}"
          [ "$actual" = "$wanted" ] || give_up "The tarball's SHA-256 is not the one in tarball-sha256."
          tar --extract --no-same-owner --strip-components=1 --file="$tarball" --directory="$folder" &&
            "$folder/bin/tfcoroner" --version >/dev/null ||
            give_up "The tarball does not run here. It must be for this architecture, and needs glibc 2.28."
        else
          # Isolated, so that neither the job's checkout nor its PYTHONPATH decides what is imported.
          "$INPUT_PYTHON" -I -m venv "$folder" &&
            BUILD_WITHOUT_EBPF=1 "$folder/bin/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH/../.." ||
            give_up "It needs Linux, and either Python 3.11 or later or the input tarball-url."
        fi

    - id: run
      name: Run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_GUARD: ${{ inputs.guard }}
        INPUT_TF_LOG: ${{ inputs.tf-log }}
        INPUT_WARN: ${{ inputs.warn }}
        INPUT_DEADLINE: ${{ inputs.deadline }}
        INPUT_BUNDLE_DIR: ${{ steps.install.outputs.bundle-dir }}
        INPUT_UPLOAD_URL: ${{ inputs.upload-url }}
        INPUT_UPLOAD_REGION: ${{ inputs.upload-region }}
        INPUT_UPLOAD_ENDPOINT: ${{ inputs.upload-endpoint }}
        INPUT_UPLOAD_CREDENTIALS: ${{ inputs.upload-credentials }}
        INPUT_WEBHOOK_URL: ${{ inputs.webhook-url }}
        INPUT_WEBHOOK_SECRET: ${{ inputs.webhook-secret }}
        INPUT_WEBHOOK_FORMAT: ${{ inputs.webhook-format }}
      run: |
        if [ -z "$INPUT_RUN" ]; then
          echo "::error title=tfcoroner::The input 'run' is empty. Give it the command to run."
          exit 2
        fi
        # In a file, since the script may hold secrets and any user can read a command line.
        script=$(mktemp "$RUNNER_TEMP/tfcoroner-XXXXXXXX.sh")
        printf '%s\n' "$INPUT_RUN" >"$script"
        command=(bash --noprofile --norc -eo pipefail "$script")
        options=(--bundle-dir "$INPUT_BUNDLE_DIR")
        case ${INPUT_GUARD,,} in
          cancel | memory) options+=("--guard=${INPUT_GUARD,,}") ;;
          "") options+=(--guard=cancel) ;;
          true | all) options+=(--guard) ;;
          false) ;;
          *)
            echo "::error title=tfcoroner::The input 'guard' must be cancel, memory, true or false."
            exit 2
            ;;
        esac
        [ "${INPUT_TF_LOG,,}" = false ] && options+=(--no-tf-log)
        [ "${INPUT_WARN,,}" = false ] || options+=(--warn)
        [ -n "$INPUT_DEADLINE" ] && options+=(--deadline "$INPUT_DEADLINE")
        for name in UPLOAD_URL UPLOAD_REGION UPLOAD_ENDPOINT WEBHOOK_FORMAT; do
          input=INPUT_$name
          [ -n "${!input}" ] && export "TFCORONER_$name=${!input}"
          unset "$input"
        done
        # In files, so that neither the script nor a provider inherits them.
        for name in UPLOAD_CREDENTIALS WEBHOOK_URL WEBHOOK_SECRET; do
          input=INPUT_$name
          if [ -n "${!input}" ]; then
            file=$INPUT_BUNDLE_DIR.${name,,}.secret
            (umask 077 && printf '%s\n' "${!input}" >"$file")
            export "TFCORONER_${name}_FILE=$file"
            unset "TFCORONER_$name"
          fi
          unset "$input"
        done
        # Any value left in the environment would be redacted from the verdict.
        unset INPUT_RUN INPUT_GUARD INPUT_TF_LOG INPUT_WARN INPUT_DEADLINE INPUT_BUNDLE_DIR
        tfcoroner=$RUNNER_TEMP/tfcoroner/bin/tfcoroner
        [ -x "$tfcoroner" ] && command=("$tfcoroner" run "${options[@]}" -- "${command[@]}")
        # The runner cancels a step by signalling this very process.
        exec "${command[@]}"

    - id: clean
      name: Remove the secrets
      if: always() && steps.install.outputs.bundle-dir != ''
      shell: bash
      env:
        INPUT_BUNDLE_DIR: ${{ steps.install.outputs.bundle-dir }}
      run: rm -f -- "$INPUT_BUNDLE_DIR".*.secret

    - name: Keep the bundle
      if: always() && inputs.upload-bundle == 'true' && steps.install.outputs.bundle-dir != ''
      continue-on-error: true
      uses: actions/upload-artifact@v4
      with:
        name: ${{ steps.install.outputs.artifact }}
        path: ${{ steps.install.outputs.bundle-dir }}
        if-no-files-found: ignore
