name: specsym
description: Fail the build when compiled code leaks secrets under speculative execution.
inputs:
  arguments:
    description: Arguments of `specsym check`, quoted as in a shell. With none, specsym.toml says what to check.
    default: ""
  working-directory:
    description: Where to run it.
    default: .
  upload-sarif:
    description: "Whether to send the findings to code scanning. That needs `security-events: write`, and in a private repository `actions: read`."
    default: "true"
  category:
    description: Keeps this run's alerts apart from those of other binaries.
    default: specsym
outputs:
  status:
    description: 0 all secure, 1 a leak, 2 an error, 3 no leak but an unknown.
    value: ${{ steps.check.outputs.status }}
  reports:
    description: The directory of specsym.json, specsym.sarif, specsym.html and specsym.md.
    value: ${{ steps.check.outputs.reports }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/specsym"
        "$RUNNER_TEMP/specsym/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        reports=$(mktemp -d "$RUNNER_TEMP/specsym-reports.XXXXXX")
        # Split as a shell would, but unlike eval this expands and runs nothing.
        "$RUNNER_TEMP/specsym/bin/python" -P -m specsym.cli.shell_words >"$reports.arguments"
        mapfile -d '' -t arguments <"$reports.arguments"
        for suffix in json sarif html md; do arguments+=(--output "$reports/specsym.$suffix"); done
        status=0
        # The log quotes source text, which must not be read as workflow commands.
        echo "::stop-commands::${reports##*/}"
        "$RUNNER_TEMP/specsym/bin/specsym" check "${arguments[@]}" || status=$?
        echo "::${reports##*/}::"
        echo "status=$status" >>"$GITHUB_OUTPUT"
        if [ -f "$reports/specsym.md" ]; then
          cat "$reports/specsym.md" >>"$GITHUB_STEP_SUMMARY"
          echo "reports=$reports" >>"$GITHUB_OUTPUT"
        fi
    - id: upload
      if: inputs.upload-sarif == 'true' && steps.check.outputs.reports != ''
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.check.outputs.reports }}/specsym.sarif
        category: ${{ inputs.category }}
    - id: gate
      shell: bash
      env:
        STATUS: ${{ steps.check.outputs.status }}
      run: exit "$STATUS"
