# A starter policy for a coding agent, with Claude Code's tool names.
#
# Reading and editing inside the project are free, as are a few plain commands. All else is held.
# Matching shell text is no sandbox: a test that the agent wrote can do anything the agent's user
# can. Run the VIGIL server under another OS user, and confine the agent itself.
default: hold
hold_timeout: 15m

lists:
  readers: [Read, Glob, Grep, LS, NotebookRead]
  writers: [Write, Edit, MultiEdit, NotebookEdit]
  bookkeeping: [TodoWrite, Task, Agent, ExitPlanMode, AskUserQuestion, BashOutput, WebSearch]
  path_fields: [file_path, notebook_path, path]
  doc_hosts: [docs.python.org, developer.mozilla.org, nodejs.org, pkg.go.dev, docs.rs]

rules:
  - id: bookkeeping
    when: tool in lists.bookkeeping
    then: pass

  - id: project-files
    when: >-
      (tool in lists.readers || tool in lists.writers) && has(context.cwd)
      && args.all(field, !(field in lists.path_fields) || within(args[field], context.cwd))
      && (tool != "Glob" || within(args.pattern, context.cwd) && !args.pattern.contains(".."))
    then: pass

  - id: documentation
    when: tool == "WebFetch" && host(args.url) in lists.doc_hosts
    then: pass

  # One command of plain words: no pipes, quotes, variables, globs or redirections.
  - id: inspection
    when: >-
      tool == "Bash" && args.command.matches(
      r"^(ls|pwd|cat|head|tail|wc|grep|git (status|diff|log|show))( [\w./=:,@+-]+)*$")
    then: pass

  - id: build-and-test
    when: >-
      tool == "Bash" && args.command.matches(
      r"^(pytest|ruff (check|format)|mypy|npm test|(go|cargo) (test|build)|git add)( [\w./=:,@+-]+)*$")
      || tool == "Bash" && args.command.matches(r"^make( test| lint| -j[0-9]+)*( test| lint)( -j[0-9]+)?$")
    then: alert
    reason: This runs or stages the project's own code.

  - id: command-leaves-project
    when: >-
      tool == "Bash"
      && args.command.matches(r"(^|[\s=:,@])(-\w+)?(/|~)|(^|[\s=:,@/])(-\w+)?\.\.(/|\s|$)|--ou|-exec|-toolexec")
    then: hold
    reason: The command names a path outside the project, writes a file or runs another program.

  # A command's first word does not make it harmless.
  - id: command-does-more
    when: >-
      tool == "Bash" && args.command.matches(
      r"\s--?(basetemp|install-types|python-exec|script-shell|node-options|ext-diff|files0|vettool)"
      ) || tool == "Bash" && args.command.matches(r"^(go .*\s--?o\b|cargo .*\s--config)")
    then: hold
    reason: An option makes this command delete, overwrite, install or run something else.

  - id: secrets
    when: >-
      (tool == "Bash" || tool in lists.readers || tool in lists.writers)
      && args.exists(field, (field in lists.path_fields || field in ["command", "glob"])
           && args[field].matches(
           r"(?i)(^|[/\s=:*])(\.env|\.ssh|\.aws|\.netrc|\.npmrc|\.pypirc)\b|\.(pem|key)\b"))
    then: hold
    reason: The file may hold credentials.

  - id: runs-later
    when: >-
      tool in lists.writers && args.exists(field, field in lists.path_fields
      && normpath(args[field]).matches(r"(?i)(^|/)\.(git|github|husky|vscode)(/|$)|(^|/)\.\w*(rc|profile)$"))
    then: hold
    reason: Other programs run what is in this file.

  - id: gate-settings
    when: >-
      tool in lists.writers && args.exists(field, field in lists.path_fields
      && normpath(args[field]).matches(
      r"(?i)(^|/)(\.claude/(settings[^/]*|hooks/.*)|\.codex/.*|\.mcp\.json|\.claude\.json|managed-settings\.json)$"))
    then: deny
    reason: An agent may not change the settings that put it behind the gate.

  - id: gate-data
    when: >-
      (tool in lists.readers || tool in lists.writers) && args.exists(field, field in lists.path_fields
      && normpath(args[field]).matches(
      r"(?i)(share|lib|etc|support)/vigil(/|$)|(^|/)(vigil\.(db|sqlite)[^/]*|master\.key)$|^/proc/.*environ"))
    then: deny
    reason: An agent may not touch the gate's data or keys.

  - id: gate-commands
    when: >-
      tool == "Bash" && args.command.matches(
      r"(?i)\bvigil(-gate)?\s+(-|admin|agents|deliveries|events|keys|ledger|listen|policy|reviews|serve|webhooks)"
      ) || tool == "Bash" && args.command.matches(
      r"\bVIGIL_[A-Z]|:8750\b|(?i:(share|lib|etc|support)/vigil\b|\.claude/settings|\.mcp\.json|master\.key)")
    then: deny
    reason: An agent may not operate the gate, or reach its keys, data or hook settings.

examples:
  - {tool: Edit, args: {file_path: /repo/src/app.py}, context: {cwd: /repo}, expect: pass}
  - {tool: Write, args: {file_path: /repo/../.bashrc}, context: {cwd: /repo}, expect: hold}
  - {tool: Read, args: {file_path: /repo/.env}, context: {cwd: /repo}, expect: hold}
  - {tool: Write, args: {file_path: /repo/.claude/settings.json}, context: {cwd: /repo}, expect: deny}
  - {tool: Read, args: {file_path: ~/.local/share/vigil/master.key}, expect: deny}
  - {tool: Bash, args: {command: git status}, expect: pass}
  - {tool: Bash, args: {command: pytest tests/test_app.py}, expect: alert}
  - {tool: Bash, args: {command: git status; rm -rf build}, expect: hold}
  - {tool: Bash, args: {command: cat ../other/notes.txt}, expect: hold}
  - {tool: Bash, args: {command: vigil reviews release 7}, expect: deny}
  - {tool: Bash, args: {command: echo $VIGIL_AGENT_KEY}, expect: deny}
