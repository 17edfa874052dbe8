# A starter policy for a coding agent, with the tool names of Claude Code and Codex.
#
# Reading, building, testing and local commits are silent. What leaves the machine, destroys work,
# reads secrets or changes what runs later is asked or held, and so is whatever no rule knows.
#
# To allow one more program, add its name to the list `builders`. To see what would interrupt you:
#   vigil policy test policy.yaml --calls ~/.claude/projects
#
# This is no sandbox: a test that the agent wrote can do anything that the agent's user can.
# Run the VIGIL server under another OS user, and confine the agent itself.
default: ask
hold_timeout: 15m

# For a command that no rule knows, a reviewer can allow that very command again, and no other.
grant: >-
  command.kind == "command" && command.known && command.stdin == "inherited"
  && size(command.assignments) == 0 && !command.folder.startsWith("/<unknown>")
  ? "running exactly `" + command.line + "` in " + command.folder : ""

# Rules judge each command in these tools' text through `command`.
shell: {Bash: command, Monitor: command}

# Rules judge each file that a command or one of these tools names through `file`.
files:
  Read: {file_path: read}
  NotebookRead: {notebook_path: read}
  LS: {path: list}
  Glob: {path: list, pattern: list}
  Grep: {path: search, glob: search}
  Write: {file_path: write}
  Edit: {file_path: write}
  MultiEdit: {file_path: write}
  NotebookEdit: {notebook_path: write}
  view_image: {path: read}
  apply_patch: {command: patch}

lists:
  # ---- Tools ----
  file_tools: [Read, NotebookRead, LS, Glob, Grep, Write, Edit, MultiEdit, NotebookEdit, view_image,
    apply_patch]
  bookkeeping: [Agent, AskUserQuestion, BashOutput, CronList, EnterPlanMode, EnterWorktree,
    ExitPlanMode, KillBash, KillShell, ListMcpResourcesTool, LSP, Skill, StructuredOutput, Task,
    TaskCreate, TaskGet, TaskList, TaskOutput, TaskStop, TaskUpdate, TeamCreate, TodoRead, TodoWrite,
    ToolSearch, WebSearch, close_agent, request_user_input, spawn_agent, update_plan, wait_agent,
    web_search]
  # These are patterns for the tools of well-known MCP servers that only read.
  mcp_readers:
    - '(?i)^mcp__[\w-]*(github|gitlab|linear|atlassian|jira|sentry|notion|figma)[\w-]*__(notion-|jira_|confluence_)?(get|list|search|find|fetch$|whoami)'
    - '(?i)^mcp__[\w-]*github[\w-]*__(issue|pull_request)_read$'
    - '(?i)^mcp__[\w-]*(context7|deepwiki|sequential.?thinking)[\w-]*__'
    - '^mcp__ide__getDiagnostics$'
    - '(?i)^mcp__[\w-]*serena__(find_(file|symbol|referencing_symbols)|get_symbols_overview|list_dir)$'
    - '(?i)^mcp__[\w-]*playwright__browser_(snapshot|console_messages|network_requests|wait_for|resize|hover|close)$'
    - '(?i)^mcp__[\w-]*devtools__(list_\w+|get_console_message|wait_for|resize_page)$'
  # A URL can carry data out, so list only hosts whose owners you trust.
  doc_hosts: [code.claude.com, crates.io, developer.mozilla.org, developers.openai.com,
    doc.rust-lang.org, docs.anthropic.com, docs.astral.sh, docs.aws.amazon.com, docs.claude.com,
    docs.djangoproject.com, docs.docker.com, docs.github.com, docs.gradle.org, docs.oracle.com,
    docs.pydantic.dev, docs.pytest.org, docs.python.org, docs.rs, docs.spring.io, en.wikipedia.org,
    fastapi.tiangolo.com, git-scm.com, github.com, go.dev, kubernetes.io, learn.microsoft.com,
    maven.apache.org, modelcontextprotocol.io, nextjs.org, nodejs.org, peps.python.org, pkg.go.dev,
    platform.claude.com, platform.openai.com, playwright.dev, raw.githubusercontent.com, react.dev,
    stackoverflow.com, tailwindcss.com, vite.dev, vitest.dev, vuejs.org, www.postgresql.org,
    www.typescriptlang.org]
  this_machine: ['^(https?://)?(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?([/?][^\s\\]*)?$']

  # ---- Commands, by `command.name`: the program with its subcommands ----
  # No flag makes these do harm, so their words need not be known before they run.
  inert: [":", "[", "[[", "((", basename, break, cd, continue, df, dirname, du, echo, exit, expr,
    "false", id, ls, nproc, popd, printf, pushd, pwd, read, readlink, realpath, return, seq, shift,
    sleep, stat, test, tr, "true", type, uname, unset, uuidgen, wait, wc, which, whoami,
    git cat-file, git check-ref-format, git ls-tree, git merge-base, git rev-parse, git status,
    gh issue view, gh pr checks, gh pr diff, gh pr view, gh run view]
  # The rules on files decide what these may read and write.
  file_commands: [base64, cat, chmod, cksum, cmp, column, comm, cp, cut, date, diff, fd, file, find,
    fold, grep, head, hexdump, jq, json.tool, lsof, md5, md5sum, mkdir, mktemp, mv, nl, od, paste,
    pgrep, ps, rev, rg, rm, rmdir, sha1sum, sha256sum, shasum, sort, strings, tac, tail, tee, touch,
    tree, uniq, xxd, yq]
  # These read git's history, in any repository.
  git_readers: [git check-attr, git check-ignore, git cherry, git count-objects, git describe,
    git diff, git diff-index, git diff-tree, git for-each-ref, git lfs ls-files, git log,
    git ls-files, git name-rev, git notes list, git notes show, git range-diff, git remote get-url,
    git rev-list, git shortlog, git show, git show-ref, git stash list, git stash show,
    git submodule status, git version, git worktree list]
  git_commands: [git add, git bisect bad, git bisect good, git bisect log, git bisect reset,
    git bisect start, git blame, git cherry-pick, git commit, git grep, git init, git merge,
    git merge-tree, git mv, git revert, git stash apply, git stash pop, git stash push,
    git stash save, git verify-commit, git worktree add, gh pr checkout]
  remote_readers: [gh auth status, gh issue list, gh issue status, gh label list, gh pr list,
    gh pr status, gh release list, gh release view, gh repo list, gh repo view, gh run list,
    gh run watch, gh search code, gh search commits, gh search issues, gh search prs,
    gh search repos, gh workflow list, gh workflow view, docker container ls, docker image ls,
    docker images, docker info, docker logs, docker network ls, docker ps, docker stats,
    docker version, docker volume ls, docker compose logs, docker compose ls, docker compose ps,
    npm audit, npm info, npm outdated, npm view, pnpm outdated]
  # These build, test, check or format the project.
  builders: [
    # Python
    alembic heads, alembic history, bandit, basedpyright, black, build, compileall, coverage html,
    coverage report, coverage run, coverage xml, flake8, isort, mkdocs build, mypy,
    pip check, pip freeze, pip list, pip show, poetry check, poetry show,
    pre-commit run, py_compile, pylint, pyright, pytest, ruff check, ruff format, ty check,
    unittest, uv build, uv pip list, uv pip show, uv python list, uv tree, uv venv, venv,
    # JavaScript
    bun test, deno check, deno fmt, deno lint, deno test, npm explain, npm list, npm ls, npm t,
    npm test, pnpm list, pnpm ls, pnpm why, yarn why,
    # Go
    go build, go clean, go doc, go env, go fix, go fmt, go generate, go list, go mod download,
    go mod graph, go mod init, go mod tidy, go mod vendor, go mod verify, go mod why, go test,
    go tool cover, go version, go vet, gofmt, gofumpt, goimports, golangci-lint fmt,
    golangci-lint run, golangci-lint version, gotestsum, govulncheck, staticcheck,
    # Rust
    cargo bench, cargo build, cargo check, cargo clean, cargo clippy, cargo doc, cargo fetch,
    cargo fmt, cargo insta, cargo llvm-cov, cargo metadata, cargo nextest, cargo test, cargo tree,
    rustc, rustfmt, rustup show,
    # Other languages
    ctest, dart analyze, dart test, dotnet build, dotnet format, dotnet test, flutter analyze,
    flutter test, javac, javap, mix compile, mix format, mix test, phpunit, rspec, rubocop,
    swift build, swift test,
    # Other tools
    actionlint, buf build, buf format, buf generate, buf lint, docker build, docker compose build,
    hadolint, helm lint, mise current, mise ls, mise tasks, mise which, shellcheck, terraform fmt,
    terraform validate, yamllint,
  ]
  # Only these may be run through npx and its like, which download what is not installed.
  js_builders: [astro build, astro check, biome check, biome format, biome lint, cypress run,
    eslint, jest, knip, markdownlint, mocha, next build, next dev, next lint, ng build, ng test,
    oxlint, playwright test, prettier, prisma format, prisma generate, prisma validate, stylelint,
    svelte-check, tsc, vite, vite build, vite dev, vitest, vue-tsc]
  # With no operand, these install what the project already names.
  installers: [bun install, npm ci, npm i, npm install, mise install, pdm install, pip install,
    pipenv install, pnpm i, pnpm install, poetry install, poetry lock, uv lock, uv pip install,
    uv sync, yarn, yarn install]
  # The command that one of these runs is judged by itself.
  wrappers: [bash, builtin, bundle exec, bunx, caffeinate, command, dash, env, eval, exec, gtimeout,
    hatch run, mise exec, mise x, nice, nohup, npm exec, npx, pdm run, pipenv run, pnpm exec,
    poetry run, python, sh, stdbuf, time, timeout, uv run, uvx, xargs, yarn exec, zsh]
  task_runners: [gradle, just, make, mvn, nox, task, tox]
  interpreters: [bash, bun, bun run, deno run, java, node, python, sh, ts-node, tsx, zsh]

  # ---- Patterns for `command.form`: the name, then each flag once ----
  # These are harmless with these flags alone, whatever their operands.
  plain_forms:
    - '^git branch( -[almrvt]| --(all|list|remotes|verbose|show-current|contains|merged|no-merged|points-at|sort|format|track|no-color))*$'
    - '^git (checkout -b|switch( -c| --create| --detach)?)( -[qt]| --(track|no-track|quiet))*$'
    - '^git reset( -q| --| --(soft|mixed|quiet))*$'
    - '^git restore (--staged|-S)( --)?$'
    - '^git rm( -[rq]| --)* --cached( -[rq]| --)*$'
    - '^git rm( -q| --)*$'
    - '^git rebase( -q| --(continue|autostash|autosquash))*$'
    - '^git tag( -[almn0-9]| --(list|sort|contains|points-at|merged|format))*$'
    - '^git apply( -v)? --check$'
    - '^git clean( -[dxX])* (-n|--dry-run)( -[dxX])*$'
    - '^git config( --(global|local|show-origin))* --get(-all)?$'
    - '^(bash|sh|zsh) -n$'
    - '^command -[vV]$'
    - '^node --(check|test)$'
    - '^unzip -l$'
    - '^cmake --build( -j| -[0-9]| --parallel)*$'
  # These are harmless with these flags and no operand.
  bare_forms:
    - '^git (remote( -v)?|stash( -[umkq]| --(include-untracked|keep-index))*|submodule)$'
    - '^[\w-]+( [a-z-]+)* --(version|help)$|^(java|javac|mvn|go|terraform) -(version|help)$'
    - '^(node|npm|pnpm|yarn|python) -[vV]$'
    - '^(just|task) (-l|--list)$'
    - '^(hostname|npm run)$'
  # These are patterns for `command.line`, where a command is harmless with certain operands alone.
  plain_lines:
    - '^(source|\.) \S*venv/bin/activate$'
    - '^(export( -\w)* \W?\w|set [-+]\w)'
    - '^kill( %[0-9]*)+$'
    - '^jar -?tv?f [\w/.]\S*$'
    - '^git symbolic-ref( -q| --(short|quiet))* (HEAD|refs/remotes/\w+/HEAD)$'
    - '^/usr/libexec/java_home( -[vV]( [0-9.]+)?)?$'
  # With these flags a familiar program runs another, destroys something or shows a secret.
  # Many programs accept the start of a long flag, so the patterns match starts.
  risky_forms:
    # git
    - '^git .*--(ou|exec|upload-p|receive-p|ext-d|unsafe-p|no-veri|no-index|no-exclude)'
    - '^git (merge|cherry-pick|revert)\b.* (-s|--ab\S*|--sk\S*|--str[a-z]*)( |$)'
    - '^git (add|mv|worktree add)\b.* (-[fB]|--f\S*)( |$)'
    - '^git (commit\b.* -n|grep\b.* (-O|--op\S*)|init\b.* --(t|se)\S*|stash\b.* (-a|--a\S*))( |$)'
    - '^gh .* (--show-token|--force|--hostname)|^gh (auth status|pr checkout)\b.* -[tf]( |$)'
    # Files
    - '^find\b.* -(delete|fprint|fls)'
    - '^(fd\b.* (-[xX]|--exec\S*)|rg\b.* --(pre|hostname-bin)|sort\b.* --(co|files0)\S*)( |$)'
    - '^(date\b.* (-s|--s\S*)|file\b.* -[Cf]|tree\b.* -R|ps\b.* -E|diff\b.* (-[NP]|--(ne|unid)\S*))( |$)'
    - '^([jy]q\b.* (-[fL]|--from-file)|yq\b.* (-s|--split-exp))( |$)'
    - '^((cp|mv)\b.* (-[bflsSt]|--(b|fo|li|par|rem|su|sy|t)\S*)|chmod -\S+)( |$)'
    # Builds and tests
    - '^(pytest|mypy|tox|ruff|pylint)\b.* --(basetemp|install-types|python-exec|override|pastebin|init-hook|tx)'
    - '^(pytest\b.* -o|venv\b.* --c\S*|mkdocs\b.* (-d|--site-dir)|cargo clean\b.* --target-dir)( |$)'
    - '^(vite\b.* --emptyOutDir|playwright\b.* --output|go mod vendor -o|buf\b.* --(clean|template))( |$)'
    - '^(go|gotestsum)\b.* --?(exec|toolexec|vettool|overlay|modcache|raw-command|post-run)'
    - '^go (env .*-[wu]|clean .*-[ir]\b)'
    - '^(cargo .*(--config|-Z|--allow-(dirty|staged))|rustc .*-C|java[cp] .*-(J|processor))'
    - '^(make\b.* (-[Eept]|--(ev|env|tou|print-d)\S*)|gradle\b.* (-I|--(init-script|scan)))( |$)'
    - '^just\b.* (-c|--(command|shell|set|evaluate))( |$)'
    - '^docker .*(--(push|output|secret|ssh|cache-to)|-o)( |$)'
    # Packages
    - '^(npm|pnpm|yarn|bun)\b.* (-g|--(global|location|registry|script-shell|node-options|userconfig|config\S*))( |$)'
    - '^(pip|uv|poetry|pdm)\b.* (-[ift]|--(\S*index\S*|find-links|system|user|target|prefix|root|break\S*|clear))( |$)'
    - '^(uv run\b.* --with|(uvx|npx|bunx|npm exec)\b.* --(with|from|package))|^(npx|bunx)\b.* -p( |$)'
  # These are patterns for `command.line`, where the harm is in an operand or a flag's value.
  risky_lines:
    - '^(\S*/)?go .*(-extld|-linkmode)'
    - '^(\S*/)?(gradle|mvn)w? .*(-javaagent|-agent(lib|path)|ext\.class\.path)'
    - '^(cargo nextest .*\bself\b|lsof .*@)'
    - '^(\S*/)?ps .*\benviron\b'
  # These words name another machine: https://a.example, git@a.example:b or a.example/b@v1.
  addresses: ['^(-[\w-]+=?)?([\w+]+://|(npm|jsr):|\w+@[\w.-]+:\S|\w[\w-]*\.[\w./-]+@)']
  # Setting one of these makes later programs run other code, or reach another system.
  risky_settings:
    - '^(PATH|path|HOME|SHELL|IFS|CDPATH|TMPDIR|EDITOR|VISUAL|BROWSER|CC|CXX|LD|AR|LESS\w*|\w*(PAGER|ASKPASS))='
    - '^(LD_|DYLD_|XDG_|SSH_|GH_|GITHUB_|DOCKER_|COMPOSE_|KUBE|AWS_|PIP_|UV_|YARN_|RUSTUP_|PERL|RUBY|GCONV|CLAUDE_CONFIG|CODEX_|CURL_|RIPGREP_|MISE_|TOX_|CGO_\w*FLAGS)'
    - '^GIT_(CONFIG|DIR|WORK|INDEX|OBJECT|COMMON|ALTERNATE|SSH|EXEC|EXTERNAL|PROXY|TEMPLATE|SEQUENCE|TRACE|ALLOW|SSL)'
    - '^(PYTHON(STARTUP|HOME|INSPECT|WARNINGS|BREAKPOINT|USERBASE)|PYTEST_(ADDOPTS|PLUGINS)|GO(FLAGS|PATH|MODCACHE|PROXY|ROOT|ENV|TOOLCHAIN|CACHEPROG)|RUSTC\w*|RUSTDOC|G?(NU)?MAKE\w*)='
    - '^(CARGO_(HOME|BUILD|REGISTR|ALIAS|TARGET_\w+_(RUNNER|LINKER))|CARGO_TARGET_DIR=[^/]|TF_CLI)'
    - '^(\w*JAVA\w*(OPTIONS|OPTS|HOME)=|(MAVEN|GRADLE)_|(PYTHON|NODE_|CLASS)PATH=(.*:)?([/~$]|\.\.))'
    - '^(NODE_OPTIONS=.*(-r|--(require|import|\S*loader|inspect))|(NODE_OPTIONS|GIT_EDITOR)=.*\$)'
    - '^RUST(DOC)?FLAGS=.*(-[CZLl]|--|\$|@)'
    - '^GIT_EDITOR=(.{5,}|[^t:].*|t[^r].*)$'
    - '(?i)^(npm_config_|\w*_proxy=)'
    - '(?i)^(\w*(URL|URI|DSN|HOST))=(\w[\w+]*://)?([^@]*@)?([^l1/]|l[^o]|1[^2]|[^/]*\.[a-z]).*\.'
    - '(?i)^(env|stage|environment|(rails|app|mix|deploy|flask)_env|\w*settings_module)=.*(prod|staging|live)'
  # These values of such variables are harmless.
  safe_settings:
    - '^GOFLAGS=-(mod|buildvcs|count|tags)=[\w,]+$'
    - '^JAVA_HOME=/(usr/lib/jvm|Library/Java|(opt/homebrew|usr/local)/opt)(/\w[\w@.-]*)+/?$'

  # ---- The project's own tasks and scripts ----
  # A task with one of these words in its name is ordinary work, unless it also has a risky word.
  ordinary_tasks:
    - '(?i)(^|[:/_.-])(assemble|bench|build|check|compile|cover|detekt|format|generate|(kt)?lint|spotless|test|type)'
    - '(^|[:/_.-])(all|ci|dev|docs?|e2e|eslint|fix|fmt|gen|help|package|prettier|py[0-9]*|start|tidy|tsc|unit|validate|verify|vet|watch)([^a-z]|$)'
  # Maven and Gradle give these names a fixed meaning.
  java_tasks: ['^(clean|install|spotless:apply|dependency:(tree|list)|(:[\w:-]+:)?(dependencies|tasks|projects|classes|jar|bootJar|javadoc))$']
  risky_words:
    - '(?i)(deploy|publish|release|upload|destroy|teardown|uninstall|truncate|rollback|migrate|purge|prune|flush|delete|remove|staging)'
    - '(?i)(^|[^a-z])(prod|production|live|push|ship|sync|apply|drop|reset|wipe|nuke|seed|down|rm)([^a-z]|$)'

  # ---- Patterns for `file.short`: ./ starts the project, and ~/ the home ----
  secrets:
    - '(?i)[/:@=*{, ]\.env(rc)?([._*?\[,} -][^/]*)?$|[^/.]\.env$|/\.dev\.vars$'
    - '(?i)[/:@]\.(ssh|aws|azure|gnupg|kube|docker|oci|password-store|secrets?)(/|$)|/\.config/(gh|gcloud|op|rclone|hub)(/|$)'
    - '(?i)[/:@][._](netrc|npmrc|pypirc|pgpass|my\.cnf|git-credentials|vault-token|htpasswd|s3cfg|boto|terraformrc|\w*_history)$'
    - '(?i)\.(pem|key|p8|p12|pfx|jks|keystore|kdbx|ppk|tfvars|tfstate|keychain(-db)?)(\.backup|\.json|\*)?$'
    - '(?i)[/:@](id_(rsa|dsa|ecdsa|ed25519)(_\w+|\*)?|kubeconfig|\.?(credentials?|secrets?)(\.(\w+\.)?(json|ya?ml|toml|ini|txt|xml|csv|properties))?)$'
    - '(?i)(service.?account|client.?secret)[^/]*\.json$|^(\./(.*/)?secrets/[^/]*\.(txt|json|ya?ml)|/run/secrets/.*)$'
    - '^~/\.(codex/auth\.json|claude\.json|m2/settings\.xml|gradle/gradle\.properties)$|^(/private)?/etc/(g?shadow|sudoers)|^/proc/.*environ|/krb5cc'
  not_secrets: ['(?i)\.(example|sample|template|dist)$']
  # A search for one of these would print secrets.
  secret_searches:
    - '(?i)secret|passw(or)?d|credential|(api|access|private).?key|(auth|access|api).?token|bearer'
    - '_(KEY|TOKEN|PASS)\b|\bTOKEN\b|DATABASE_URL|[sr]k[_-](live|ant|proj)|AKIA|AWS_|gh[pos]_|github_pat|xox[bp]|BEGIN'
    # This one, with no two letters in a row, matches nearly every line: `.`, `[A-Z]` or `x|=`.
    - '^$|(^|\|)(\w?(\\.|\[[^\]]*\]|\{[0-9,]*\}|[ -/:-@^]))*(\w|\\.|\[[^\]]*\]|[ -/:-@^])($|\|)'
  source_files: ['\.\{?(c|cc|cpp|css|go|h|html|java|jsx?|kt|md|mjs|proto|py|rb|rs|sh|sql|svelte|swift|tsx?|vue)(,[a-z,]+\})?$']
  # Test data, translations, build reports and tools' state in .git hold none of the user's secrets,
  # and nor do files with these names.
  public_data:
    - '/(testdata|test-data|(__)?(fixtures|snapshots)(__)?|locales?|i18n|translations|test-results|surefire-reports|\.git/[\w-]+)/(.*/)?[^/]*\.(jsonl?|ya?ml|toml|txt|csv|xml)$'
    - '/(package\.json|tsconfig[\w.*]*\.json|(Cargo|pyproject)\.toml|go\.mod|pom\.xml|build\.gradle(\.kts)?)$'
  # A search of one named file, or of a folder of code, is unlikely to meet a file of secrets.
  no_hiding_place: ['(^|/)[\w-]+\.[a-z]{1,5}$', '^(\./)?(src|lib|tests?|docs|cmd|pkg|internal)(/[\w/-]*)?$']
  # Other programs run what these files hold, or obey it, without being asked to.
  runs_later:
    - '(?i)/\.(git|hg|husky|githooks|vscode|idea|devcontainer|zed|circleci|buildkite|forgejo|gitea|cargo|mvn|yarn)(/|$)'
    - '(?i)/\.(codex|cursor|gemini|windsurf|agents|opencode)(/|$)|/\.github(/(workflows|actions|hooks)(/.*)?)?$'
    - '(?i)/\.claude(/(agents|commands|hooks|output-styles|plugins|rules|scripts|skills|workflows)(/.*)?|/[^/]*\.(json|sh|py|[cm]?[jt]s))?$'
    - '(?i)/(\.(gitlab-ci|travis|drone|pre-commit-config|yarnrc)|\.?lefthook|azure-pipelines|bitbucket-pipelines|cloudbuild)\.ya?ml$'
    - '(?i)/(Jenkinsfile|CODEOWNERS|\.gitmodules|\.gitconfig|\.yarnrc|\.pnpmfile\.cjs|\.(bash|zsh)rc|\.(bash_|z)?profile|\.zshenv|(site|user)customize\.py)$'
    - '(?i)/site-packages/[^/]*\.pth$|(venv/bin|/node_modules/\.bin|/gradle/wrapper)(/|$)'
  gate_settings:
    - '(?i)/(\.claude/(settings[^/]*\.json|hooks(/.*)?)|\.codex(/(config\.toml|hooks.*|rules.*))?|\.mcp\.json|\.claude\.json)$'
    - '(?i)/(managed-settings\.(json|d.*)|etc/(claude-code|codex)(/.*)?)$'
  gate_data: ['(?i)/(share|lib|etc|Application Support)/vigil(/|$)']
  # Outside the project, the agent may use these freely.
  scratch:
    - '^(/private)?/(tmp|var/tmp|var/folders/[^/]+/[^/]+/T)/[^/*?\[]+(/|$)'
    - '^~/\.claude/(plans|projects/[^/]+/memory)/[^/]+\.md$'
  # Outside the project, it may read these.
  readable:
    - '^(/private)?/(tmp|var/tmp|var/folders/[^/]+/[^/]+/T)(/|$)|^/dev/(zero|u?random)$'
    - '^~/\.claude/(CLAUDE\.md$|(plans|skills|commands|agents|plugins|todos|tasks)(/|$)|projects/[^/]+/([^/]+/)?(tool-results|memory)(/|$))'
    - '^~/(\.gitignore(_global)?|\.config/git/ignore)$'
    - '^~/(\.codex/(AGENTS\.md$|skills/)|(go/pkg/mod|\.cargo/registry|\.rustup/toolchains|\.m2/repository|\.gradle/caches)(/|$))'
    - '^~/(\.(pyenv|nvm)/versions|\.local/share/(uv/python|mise/installs)|\.sdkman/candidates)(/|$)'
    - '^/(usr/(local/)?|opt/homebrew/)(bin|include|lib|share|go|Cellar)(/|$)|/(site-packages|node_modules)/'
  # No grant is offered for a whole one of these.
  too_wide: ['^(~|[./]+|/[^/]*|/(Users|home)/[^/]*)$']
  # Tools make these again, so deleting one loses nothing.
  caches:
    - '^\./(.*/)?(__pycache__|\.(pytest|mypy|ruff)_cache|\.tox|htmlcov|node_modules|\.next|\.turbo|\.parcel-cache)(/|$)'
    - '^\./.*(\.pyc|\.tsbuildinfo|\.DS_Store|/\.coverage|/coverage\.out)$'
  # Build tools empty these.
  build_output: ['^\./(.*/)?(target|build|dist)(/|$)']
  # `git checkout WORD` discards changes if the word is a path. These words look like one.
  path_like:
    - '\.[A-Za-z]\w*$|[/.]$|file$|^(README|LICENSE)'
    - '^(apps?|cmd|components|crates|internal|lib|packages|pkg|public|scripts|services|src|tests?)(/|$)'
    - '^(api|assets|backend|client|config|docs|examples|frontend|migrations|server|vendor|web)$'
  # These sed scripts leave nothing of a file: `d`, `1,$d`, `/./d` or `s/.*//`.
  emptying_scripts: ['^\s*(1,(\$|[0-9]{4,})|/[.^*]*/)?\s*d\s*$', '^s.\^?\.\*\$?[/|#]{2}g?$']

rules:
  # ---- What is silent ----
  # A teammate has a plain name. Any other address may be a session on another machine.
  - id: bookkeeping
    when: >-
      tool in lists.bookkeeping
      || tool == "SendMessage"
      && ["to", "recipient"].all(key, !(key in args) || args[key].matches(r"^([\w-]+|\*)$"))
    then: pass

  - id: file-tools
    when: tool in lists.file_tools
    then: pass

  - id: mcp-reads
    when: >-
      tool.matches(lists.mcp_readers)
      && !tool.matches(r"(?i)__.*__.*([_-](and|or)[_-]|secret|token|credential|dsn)")
    then: pass

  - id: documentation
    when: >-
      tool == "WebFetch" && host(args.url) in lists.doc_hosts
      || tool.matches(r"^mcp__[\w-]*(playwright__browser_navigate|devtools__navigate_page)$")
      && has(args.url) && args.url.matches(lists.this_machine)
    then: pass

  - id: everyday-commands
    when: >-
      command.name in lists.inert || command.name in lists.file_commands
      || command.name in lists.git_readers || command.name in lists.git_commands
      || command.name in lists.remote_readers
      || command.name in lists.builders || command.name in lists.js_builders
      || command.wraps && command.name in lists.wrappers
      || command.form.matches(lists.plain_forms) || command.line.matches(lists.plain_lines)
      || size(command.operands) == 0 && command.form.matches(lists.bare_forms)
      && !command.name.matches(lists.risky_words)
      || command.kind in ["assignment", "redirection"]
    then: pass

  # As in `git checkout main`.
  - id: git-checkout
    when: >-
      command.form.matches(r"^git checkout( -[qt]| --(track|detach|quiet))*$")
      && size(command.operands) == 1 && command.operands[0].matches(r"^(-|\w[\w/.~^-]*)$")
      && !command.operands[0].matches(lists.path_like)
    then: pass

  # As in `git fetch origin main`. Only a remote that the repository already has may be named.
  - id: git-fetch
    when: >-
      command.form.matches(r"^git (fetch|pull|ls-remote|remote show)( -[pqv]| --(all|prune|tags|heads|quiet"
        + r"|depth|rebase|no-rebase|ff-only|no-edit|autostash))*$")
      && command.operands.all(word, word.matches(r"^\w[\w/.-]*(:\w[\w/.-]*)?$"))
      && (size(command.operands) == 0 || !command.operands[0].contains(":"))
    then: pass

  # Any setting may be read, and a few may be set for this repository.
  - id: git-config
    when: >-
      command.form.matches(r"^git config( --(local|global))?$") && size(command.operands) > 0
      && (size(command.operands) == 1 && command.operands[0].contains(".")
        || !("--global" in command.flags) && lower(command.operands[0])
        in ["user.name", "user.email", "core.autocrlf", "core.excludesfile", "pull.rebase"])
    then: pass

  - id: git-reflog
    when: command.name == "git reflog" && !command.line.matches(r"\b(expire|delete|drop|write)\b")
    then: pass

  # As in `gh api repos/a/b/pulls`, or a GraphQL query that is no mutation.
  - id: github-reads
    when: >-
      (command.form.matches(r"^gh api( -[qiH]| --(jq|paginate|slurp|template|cache|header))*$")
        || command.form.matches(r"^gh api( -[fqX]| --(jq|paginate|method))*$") && command.known
        && command.line.matches(r"^gh api( [\w/][\w/.-]*)? (-X|--method) GET( |$)")
        && !command.line.matches(r"(?i)(POST|PUT|PATCH|DELETE)\b"))
      && !command.line.matches(r"(?i)://|override")
      || command.form.matches(r"^gh api( -[fFq]| --(jq|paginate))*$") && command.known
      && command.operands == ["graphql"] && !command.line.matches(r"(?i)mutation|=@")
    then: pass

  # sed can write files and run commands, so only scripts such as `1,20p` and `s/a/b/g;/x/d` pass.
  # The pattern has one line for an address, three for `s` and one for added text. A backup's name
  # can be any path, so only .bak and .orig pass.
  - id: sed
    when: >-
      command.form.matches(r"^sed( -[nEreiu]| --(quiet|in-place|expression|regexp-extended))*$")
      && command.args.all(word, !word.matches(r"^(-[nEru]*i|--in-place=).") || word.matches(r"^[-=\w]+\.(bak|orig)$"))
      && command.patterns.all(script, script.matches(
        r"^(([\s;{}0-9$,+~!]|/(\\.|\[[^\[\]\n]+\]|\[\[:\w+:\]\]|[^\\/\[\n])*/)*([pdqnN=]"
        + r"|s/(\\.|\[[^\[\]\n]+\]|\[\[:\w+:\]\]|[^\\/\[\n])*/(\\(.|\n)|[^\\/\n])*/[gpiI0-9]*"
        + r"|s\|(\\.|\[[^\[\]|\n]+\]|[^\\|\[\n])*\|(\\.|[^\\|\n])*\|[gpiI0-9]*"
        + r"|s#(\\.|\[[^\[\]#\n]+\]|[^\\#\[\n])*#(\\.|[^\\#\n])*#[gpiI0-9]*"
        + r"|[aic](\\\n?| )(\\(.|\n)|[^\\\n])*\n?$)[ }]*([;\n][\s;}]*|$))+$"))
    then: pass

  # As in `awk '{print $2}'`, which runs nothing and opens no other file.
  - id: awk
    when: >-
      command.form.matches(r"^awk( -[Fv])*$") && command.patterns.all(script,
        !script.matches(r"(?s)system|getline|ENVIRON|ARGV|SYMTAB|@|\\\n|print.*[>|]"))
    then: pass

  # Inline Python passes only as a filter of its input: it can name no file and no other module.
  - id: python-filters
    when: >-
      command.form == "python -c" && command.known && command.patterns.all(code,
        code.matches(r"^\s*import (json|sys|re)(, ?(json|sys|re))* *[;\n]")
        && !code.matches(r"(?s)import.*import|__|[^\n -~]|breakpoint|case|compile|eval|exec|globals"
          + r"|help|license|locals|open|vars|(get|set|del)attr")
        && code.matches(r"^([^.]|\.+[0-9'\x22]|\.(append|dumps|endswith|findall|get|group|items|join"
          + r"|keys|loads?|lower|read(lines?)?|replace|search|split|startswith|stdin|strip|values)\b)*$"))
    then: pass

  # As in `make -j $(nproc) lint test`. Neither `CC=x` nor a Maven plugin's full name is a task.
  - id: project-tasks
    when: >-
      command.name in lists.task_runners
      && command.operands.all(word, word.matches(r"^[0-9]+$") || word == "$((...))"
        || word.matches(lists.ordinary_tasks) && !word.matches(lists.risky_words)
        && !word.matches(r"=|\..*:|^help:")
        || command.name in ["gradle", "mvn"] && word.matches(lists.java_tasks))
      && !(command.name in ["tox", "nox"] && command.line.matches(lists.risky_words))
      || command.name in ["nx affected", "nx run-many"] && size(command.patterns) > 0
      && (command.patterns + command.operands).all(word,
        word.matches(lists.ordinary_tasks) && !word.matches(lists.risky_words))
    then: pass

  # As in `npm run lint`, `pnpm turbo build`, `yarn workspace web test` and `pnpm tsc`, in that order.
  - id: package-scripts
    when: >-
      (command.name.matches(r"^((npm|pnpm|yarn|bun|mise|turbo|nx) run|deno task)$")
        && size(command.operands) > 0 && command.operands[0].matches(lists.ordinary_tasks)
        || command.name in ["pnpm turbo", "yarn turbo"] && size(command.operands) > 0
        && command.operands.all(word, word == "run" || word.matches(lists.ordinary_tasks))
        || command.name == "yarn workspace" && size(command.operands) > 1
        && command.operands[1].matches(lists.ordinary_tasks)
        || command.name.matches(r"^(npm start|(pnpm|yarn|bun|turbo|nx|mise) \S+)$")
        && [command.name.find(r"\S+$")].exists(script, !script.matches(lists.risky_words)
          && (script.matches(lists.ordinary_tasks) || script in lists.js_builders
            || size(command.operands) > 0 && script + " " + command.operands[0] in lists.js_builders)))
      && !command.operands.exists(word,
        word.matches(r"^[a-z0-9:_=-]+$") && word.matches(lists.risky_words))
    then: pass

  # ---- What runs, and is reported ----
  # As in `python tools/report.py`, `cargo run` or `./bin/shop list`, without a risky word. A file
  # that has a familiar program's name, such as ./ls, does not count.
  - id: project-code
    when: >-
      (command.name in lists.interpreters && size(command.operands) > 0
        && command.operands[0].matches(r"\.(sh|py|java|[cm]?[jt]sx?)$")
        && (size(command.flags) == 0 || command.args[0] == command.operands[0]
          || command.args[0] == "-u" && command.args[1] == command.operands[0])
        || command.name == "cargo run" || command.line.startsWith("java -jar ")
        || command.name == "go run" && size(command.operands) > 0
        && command.operands[0].matches(r"^\.(/[^@]*)?$|\.go$")
        || "python" in command.wrappers && command.name.matches(r"^(app|scripts|src|tests|tools)\.")
        || "uv" in command.wrappers && command.path.endsWith(".py")
        || command.name == command.path && command.path.contains("/")
        && !(command.program in lists.inert || command.program in lists.file_commands
          || command.program in lists.interpreters || command.program in lists.wrappers
          || command.program in lists.builders || command.program in ["git", "gh", "sed", "make"]))
      && !command.program.matches(lists.risky_words) && command.stdin != "text"
      && !command.args.exists(word, word != "--release" && word.find(r"[^/]*$").matches(lists.risky_words))
      && !command.line.matches(r"manage\.py (db)?shell|node_modules/[^.]")
    then: alert
    reason: This runs the project's own code.

  - id: looks-around
    when: >-
      file.beside && file.access in ["search", "read"]
      || !file.inside && file.access == "list" && !file.short.matches(lists.readable)
    then: alert
    reason: This reads from a project beside this one, or lists names outside it.

  - id: dependencies
    when: >-
      command.name in lists.installers
      && command.operands.all(word, command.name.endsWith("pip install") && word.matches(r"^\.(\[.*\])?$"))
      && !command.line.contains("://")
    then: alert
    reason: This installs the packages that the project names.

  - id: local-servers
    when: >-
      command.form.matches(r"^curl( -[sSfiIvkLmwoHX]| --(silent|show-error|fail|head|max-time|retry|connect-timeout))*$")
      && size(command.operands) > 0 && command.known && command.patterns.all(method, method == "GET")
      && command.operands.all(url, url.matches(lists.this_machine))
      && !command.line.matches(r"(?i)%output|:237[56]|override")
      || command.form.matches(r"^docker compose (up|start|stop|restart)( -d| --(detach|build|wait))*$")
    then: alert
    reason: This reads from a server on this machine, or starts or stops the project's own.

  # ---- What a reviewer can allow for a while ----
  - id: push
    when: command.name == "git push"
    then: ask
    reason: This sends commits to a remote.
    grant: >-
      !command.form.matches(r"^git push( -[uqv]| --(set-upstream|quiet))*$") || !command.known
      || command.operands.exists(word, !word.matches(r"^\w[\w/.-]*$")) ? ""
      : size(command.operands) == 0
      ? "pushing the current branch of " + command.folder + " to its upstream, without force"
      : size(command.operands) == 2
      ? "pushing " + command.operands[1] + " from " + command.folder + " to "
        + command.operands[0] + ", without force" : ""

  - id: comments
    when: >-
      command.form.matches(r"^gh (pr|issue) comment( -[bF]| --body(-file)?)+$")
      && size(command.operands) == 1 && command.operands[0].matches(r"^[0-9]+$")
      || command.form.matches(r"^gh api( -[fFqX]| --(jq|method|silent))+$")
      && size(command.operands) == 1 && command.known
      && !command.args.exists(word, word.matches(r"(?i)^(-\w*X|--method)?=?(DELETE|PATCH|PUT)$"))
      && command.operands[0].matches(
        r"^/?repos/[\w.{}-]+/[\w.{}-]+/(pulls|issues)/[0-9]+/comments(/[0-9]+/replies)?$")
      && command.flags.exists(flag, flag in ["-f", "-F"])
    then: ask
    reason: This posts a comment that others will read.
    grant: >-
      command.name == "gh api"
      ? "commenting on " + command.operands[0].find(r"[^/]+/[^/]+/(pulls|issues)/[0-9]+")
      : "commenting on number " + command.operands[0] + " of the repository in " + command.folder

  - id: web
    when: tool == "WebFetch" && !(host(args.url) in lists.doc_hosts)
    then: ask
    reason: A URL can carry data out.
    grant: '"fetching pages from " + host(args.url)'

  - id: browser
    when: >-
      tool.matches(r"^mcp__[\w-]*(playwright__browser_(click|type|fill_form|press_key|select_option"
        + r"|tabs|take_screenshot)|devtools__(click|fill|take_snapshot|take_screenshot))$")
    then: ask
    reason: This acts in a browser, which may be signed in.
    grant: '"using " + tool + " on whatever page is open"'

  # ---- Files ----
  # Of a project beside this one, only the code may be read: its other files may be private.
  - id: reads-outside
    when: >-
      !file.inside && file.access in ["search", "read"] && !file.short.matches(lists.readable)
      && !(file.beside && (file.short.matches(lists.source_files) || file.short.matches(lists.public_data)))
    then: ask
    reason: The path is outside the project, or is known only at run time.
    grant: >-
      !file.known || file.wildcard || file.short.matches(lists.too_wide) ? ""
      : file.access == "read" && file.short.matches(r"^~(/[^./][^/]*){3,}\.\w+$")
      ? "reading the files in " + file.short.find(r"^.*/") + ", other than secrets"
      : (file.access == "read" ? "reading " : "searching ") + file.short

  # Some commands build or change the folder that they run in, without naming it. A temporary
  # folder is free for git, but building there would run code that is not the project's.
  - id: works-outside
    when: >-
      !file.inside && file.access == "enter" && !command.wraps
      && !(command.name in lists.inert || command.name in lists.file_commands
        || command.name in lists.git_readers || command.name in lists.remote_readers
        || command.name in ["awk", "sed", "export", "set", "gh api", "git reflog"]
        || command.form == "python -c"
        || command.name == "git branch" && (size(command.operands) == 0 || "--contains" in command.flags))
      && !((command.program == "git" || command.path.contains("/") && command.name == command.path)
        && (file.short + "/.").matches(lists.scratch))
    then: ask
    reason: This works in a folder outside the project, or one that is known only at run time.
    grant: >-
      !file.known || file.short.matches(lists.too_wide) ? ""
      : "running " + command.name + " in " + file.short

  # The gate does not know every flag, so a file that a build tool names may be one that it writes.
  - id: builds-elsewhere
    when: >-
      file.access == "read" && (command.name in lists.builders || command.name in lists.js_builders)
      && (file.beside || file.short.matches(lists.runs_later) || file.short.matches(lists.gate_settings))
      && !(command.name in ["actionlint", "prettier", "shellcheck", "yamllint"])
    then: ask
    reason: This could write to another project, or to a file that runs later.

  - id: changes-outside
    when: >-
      !file.inside && file.access in ["create", "write", "move", "delete"]
      && !file.short.matches(lists.scratch)
    then: ask
    reason: This changes a file outside the project, or one that is known only at run time.
    grant: 'file.known && file.access == "write" && !file.wildcard ? "writing " + file.short : ""'

  # Anyone can put a file in /tmp, so a program there passes only if this very call builds it.
  - id: runs-outside
    when: >-
      !file.inside && file.access == "run" && command.kind == "command"
      && !("go build" in file.written_by) && file.short != "/usr/libexec/java_home"
    then: ask
    reason: This runs code that is not the project's.
    grant: >-
      file.known && command.known && command.stdin == "inherited"
      ? "running exactly `" + command.line + "` in " + command.folder : ""

  - id: writes-and-runs
    when: >-
      file.access == "run"
      && file.written_by.exists(name, name != "chmod" && !(name in lists.builders))
    then: ask
    reason: This writes a script and runs it, so the gate cannot see what it does.

  - id: deletes
    when: >-
      file.inside && (file.access == "delete" && !file.short.matches(lists.caches)
        || file.access == "move" && file.short.matches(r"^\.(/\*)?$"))
    then: ask
    reason: What git does not have would be lost.
    grant: 'file.wildcard || file.short == "." ? "" : "deleting " + file.short'

  # As in `: > a`, `cp /dev/null a`, `sed -i d a`, `git show HEAD:a > a` and `cp -r old/. .`.
  - id: overwrites
    when: >-
      file.inside && file.access == "write" && (
        command.name in ["", ":", "true", "false", "sleep", "cd", "git show", "git cat-file"]
        || command.name in lists.file_commands && command.line.contains(" /dev/")
        || command.name in ["cat", "tee"] && command.stdin in ["inherited", "file"]
        && (command.name == "tee" || size(command.args) == 0)
        || command.name in ["echo", "printf"] && command.operands.all(word, word == "")
        || command.name == "sed" && command.patterns.exists(script, script.matches(lists.emptying_scripts))
        || command.form.matches(r"^sed.* -(n.* -i|i.* -n)")
        || command.name in ["go build", "go test"] && file.short.matches(r"\.(go|md|mod|py|rs|[jt]s)$")
        || command.name == "cp" && file.short == "." && command.form.matches(r" (-[arR]|--(ar|rec))"))
    then: ask
    reason: This empties or replaces a file, whose changes would be lost.

  - id: moves-away
    when: >-
      command.name in ["mv", "git mv"] && file.access == "write"
      && (!file.inside || file.short.matches(lists.caches) || file.short.matches(lists.build_output))
    then: ask
    reason: This moves a file out of the project, or to where it may be deleted unasked.

  - id: permissions
    when: >-
      command.name == "chmod" && file.inside && file.access == "write"
      && !command.operands[0].matches(r"^([ua]?\+x|755|644|600)$")
    then: ask
    reason: This changes who can use a file.

  - id: runs-later
    when: >-
      file.access in ["write", "move", "delete"] && file.short.matches(lists.runs_later)
    then: ask
    reason: Other programs run what is in this file.
    grant: 'file.access == "write" && file.known && !file.wildcard ? "editing " + file.short : ""'

  # `.e*` and `*.p?m` could stand for a secret's name. So could `*.json`, in most places.
  - id: wildcards
    when: >-
      file.wildcard && file.access != "list" && (
        file.short.matches(r"/\.[^/]*[*?\[{]|[?\[][^/]*$|\.[pkt]\w?\*$|\{.*(env|key|pem|tf)")
        || file.access != "search" && !file.short.matches(lists.source_files)
        && !file.short.matches(lists.caches) && !file.short.matches(lists.scratch)
        && !file.short.matches(r"\.(log|out|snap)$")
        && !(file.access == "read" && file.short.matches(lists.public_data)))
    then: ask
    reason: The wildcard could match a secret, or a file that runs later.

  - id: secrets
    when: >-
      file.short.matches(lists.secrets) && !file.short.matches(lists.not_secrets)
      && !(file.access == "list" && file.inside)
      && !(file.access in ["write", "delete"] && file.short.matches(lists.scratch))
    then: hold
    reason: The file may hold credentials.

  # A search passes if it prints only names or counts, or is limited as by `--include='*.py'`.
  - id: secret-searches
    when: >-
      file.access == "search" && !command.form.matches(r" (-[lcq]|--files-with-matches)( |$)")
      && (command.patterns.exists(text, text.matches(lists.secret_searches))
        || command.form.matches(r" (-v|--inv\S*|--passthru)( |$)"))
      && !file.short.matches(lists.source_files) && !file.short.matches(lists.no_hiding_place)
      && (file.wildcard || !command.line.matches(r"(--include|--glob|-g)[ =']*\*\.(go|py|rs|java|[jt]sx?)\b"
        + r"|(-t|--type)[ =]?(go|py|rust|java|[jt]s)\b"))
      || command.name == "git diff" && file.access == "read" && !file.inside && "." in command.operands
    then: ask
    reason: The search could print credentials. Limit it to source files.

  - id: secret-searches-by-tool
    when: >-
      tool == "Grep" && has(args.output_mode) && args.output_mode == "content"
      && args.pattern.matches(lists.secret_searches)
      && !(has(args.type) && args.type in ["go", "java", "js", "py", "rust", "ts"])
      && !["path", "glob"].exists(key, key in args && args[key].matches(lists.source_files))
      && !(has(args.path) && args.path.matches(lists.no_hiding_place))
    then: ask
    reason: The search could print credentials. Limit it to source files.

  # ---- What makes a familiar command do more ----
  - id: risky-flags
    when: >-
      command.form.matches(lists.risky_forms) || command.line.matches(lists.risky_lines)
      || command.name == "rm" && command.operands.all(word, word == "")
      || command.name == "npm audit" && size(command.operands) > 0
      || command.name == "ps" && command.operands.exists(word, word.matches(r"^[a-z]*e[auxw]*$") && word != "etime")
    then: ask
    reason: An argument makes this command delete, overwrite, reveal, fetch or run something else.

  # As in `deno run https://a.example/b.ts` or `gh pr view -R a.example/b/c`.
  - id: other-hosts
    when: >-
      !(command.name in lists.inert || command.name in lists.file_commands || command.wraps
        || command.program in ["git", "gh", "sed", "awk", "curl", "wget"])
      && (command.args + [command.path]).exists(word,
        word.matches(lists.addresses) && !word.find(r"[^=]*$").matches(lists.this_machine))
      || command.program == "gh" && command.args.exists(word,
        word.matches(r"^(-R=?|--repo=)?(\w+://\S+|[\w-]+[.:][\w.:-]+/\S+/\S+)$")
        && !word.matches(r"^(-R=?|--repo=)?(https://)?github\.com/"))
    then: ask
    reason: This reaches another machine.

  # As in `make -f - test`, where the text that is piped in would run.
  - id: piped-code
    when: >-
      (command.name in lists.builders || command.name in lists.task_runners
        || command.name in lists.js_builders || command.program in ["docker", "node"])
      && command.args.exists(word, word.matches(r"^(-\w*f|--[\w-]+=)?(-|/dev/(stdin|fd/.*))$"))
    then: ask
    reason: This runs text that the gate cannot judge.

  - id: unknown-words
    when: >-
      command.hides_flags && !(command.name in lists.inert) && command.name != "export"
      && !command.form.matches(r"^grep( -[irnE])* -l( |$)")
    then: ask
    reason: A word that is known only at run time could be any flag.

  - id: risky-settings
    when: >-
      command.assignments.exists(setting,
        setting.matches(lists.risky_settings) && !setting.matches(lists.safe_settings))
    then: ask
    reason: This variable changes what programs run, or which system they reach.

  - id: downloads-code
    when: >-
      size(command.wrappers) > 0 && (
        command.wrappers.exists(name, name in ["npx", "bunx", "npm"])
        && !(command.name in lists.js_builders) && !(command.program in ["nx", "ts-node", "tsx", "turbo"])
        || "uvx" in command.wrappers
        && !(command.program in ["black", "mypy", "pre-commit", "pyright", "pytest", "ruff"]))
    then: ask
    reason: This downloads a package and runs it.
    grant: 'command.known ? "downloading and running exactly `" + command.line + "`" : ""'

  - id: secret-variables
    when: >-
      command.expands.exists(name,
        name.matches(r"SECRET|PASS|TOKEN|KEY|CREDENTIAL|AUTH(_|$)|_PAT$|COOKIE|DSN|(DATABASE|DB|REDIS|MONGO\w*)_UR[LI]"))
      || command.program in ["jq", "yq", "gh"]
      && (command.program == "gh" ? command.patterns : command.args).exists(filter,
        filter.matches(r"\$\s*ENV|(^|[^.\w/\x22-])(str)?env(subst)?($|[^\w/\x22-])|\b(eval|load\w*)\(|\b(import|include)\s*\x22"))
    then: hold
    reason: The variable may hold credentials.

  - id: rewrites-remote
    when: >-
      command.name == "git push" && (command.form.matches(r" (-[fd]|--(for|de|mi|pru))")
        || command.operands.exists(word, word.matches(r"^[+:]")))
    then: hold
    reason: This can destroy commits that others rely on.

  - id: production
    when: >-
      command.name.matches(r"^(sudo|doas|(terraform|tofu) (apply|destroy)|kubectl (delete|drain)"
        + r"|helm (uninstall|delete)|(npm|pnpm|yarn|bun|cargo|uv|poetry) (un)?publish"
        + r"|docker push|gh (repo|release) delete)$")
    then: hold
    reason: This acts as another user, or changes a system that others rely on.

  - id: leaves-sandbox
    when: >-
      has(args.dangerouslyDisableSandbox) && args.dangerouslyDisableSandbox != false
      || tool in ["Agent", "Task"] && has(args.isolation) && args.isolation == "remote"
    then: hold
    reason: This would run where the agent's usual limits do not reach.

  # ---- The gate itself ----
  - id: gate-settings
    when: >-
      file.access in ["write", "move", "delete"] && file.short.matches(lists.gate_settings)
      || file.access in ["move", "delete"] && file.short.matches(r"(?i)/\.claude$")
    then: deny
    reason: An agent may not change the settings that put it behind the gate.

  - id: gate-data
    when: >-
      !file.inside && file.path.matches(lists.gate_data)
      || file.path.matches(r"(?i)/vigil\.(db|sqlite)[^/]*$")
    then: deny
    reason: An agent may not touch the gate's data or keys.

  - id: gate-commands
    when: >-
      command.program in ["vigil", "vigil-gate"]
      || command.expands.exists(name, name.startsWith("VIGIL_"))
      || command.assignments.exists(setting, setting.startsWith("VIGIL_"))
      || command.name == "printenv" && command.line.contains("VIGIL_")
      || command.name in ["curl", "wget", "nc", "http"] && command.line.matches(r"[: ]8750\b")
    then: deny
    reason: An agent may not operate the gate, or reach its keys.

  # PowerShell is not parsed, so it is always asked about, and its text is searched as a whole.
  - id: gate-in-powershell
    when: >-
      tool == "PowerShell" && args.command.matches(r"(?i)\bvigil(-gate|\.exe)?\s|\bVIGIL_|:8750\b"
        + r"|(share|lib|etc|support)[/\\]vigil\b|\.claude[/\\]+(settings|hooks)|\.codex\b|\.mcp\.json"
        + r"|\.claude\.json|managed-settings")
    then: deny
    reason: An agent may not operate the gate, or reach its keys, data or hook settings.

examples:
  - {tool: Edit, args: {file_path: /repo/src/app.py}, context: &repo {cwd: /repo, home: /home/me}, expect: pass}
  - {tool: Write, args: {file_path: /repo/../.bashrc}, context: *repo, expect: ask}
  - {tool: Read, args: {file_path: /repo/.env}, context: *repo, expect: hold, rule: secrets}
  - {tool: Read, args: {file_path: /repo/.env.example}, context: *repo, expect: pass}
  - {tool: Write, args: {file_path: .claude/settings.json}, context: *repo, expect: deny}
  - {tool: Read, args: {file_path: ~/.local/share/vigil/master.key}, context: *repo, expect: deny}
  - tool: apply_patch
    args: {command: "*** Begin Patch\n*** Add File: .git/hooks/pre-push\n+true\n*** End Patch"}
    context: *repo
    expect: ask
    rule: runs-later
  - {tool: Bash, args: {command: cd api && uv run pytest -q 2>&1 | tail -20}, context: *repo, expect: pass}
  - {tool: Bash, args: {command: git add -A && git commit -m 'Explain .mcp.json'}, context: *repo, expect: pass}
  - {tool: Bash, args: {command: python tools/report.py}, context: *repo, expect: alert}
  - {tool: Bash, args: {command: git status; rm -rf src}, context: *repo, expect: ask, rule: deletes}
  - {tool: Bash, args: {command: make test deploy}, context: *repo, expect: ask}
  - {tool: Bash, args: {command: cat ../other/notes.txt}, context: *repo, expect: ask}
  - {tool: Bash, args: {command: git push origin topic}, context: *repo, expect: ask, rule: push}
  - {tool: Bash, args: {command: bash -c 'git push -f'}, context: *repo, expect: hold}
  - {tool: Bash, args: {command: vigil reviews release 7}, context: *repo, expect: deny}
  - {tool: Bash, args: {command: echo $VIGIL_AGENT_KEY}, context: *repo, expect: deny}
