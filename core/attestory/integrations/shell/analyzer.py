"""The effects of a shell script: of each command, and of the commands and scripts that it runs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attestory.integrations.path_classifier import PathClassifier
from attestory.integrations.secret_files import contains_secrets, is_secret_name
from attestory.integrations.shell import databases, programs
from attestory.integrations.shell.arguments import Arguments
from attestory.integrations.shell.environment import list_secret_variables, prints_environment
from attestory.integrations.shell.file_access import (
    get_operands,
    get_option_values,
    is_recursive,
    iter_file_accesses,
    list_copied_directories,
    remove_exclusions,
)
from attestory.integrations.shell.filesystem import FileSystem
from attestory.integrations.shell.interpreter import Interpreter
from attestory.integrations.shell.outputs import predict_output
from attestory.integrations.shell.syntax import ParseError
from attestory.integrations.shell.tasks import list_task_scripts
from attestory.integrations.shell.uploads import list_uploaded_files
from attestory.integrations.shell.words import COMMITTED, SECRET, UNKNOWN
lazy from attestory.integrations.shell.find import FindCommand, translate_fd_arguments
lazy from attestory.integrations.shell.git import GitCommand
lazy from attestory.integrations.shell.inline_code import inspect_code
lazy from attestory.integrations.shell.searches import (
    SearchCommand,
    find_secret_files,
    list_excluded_names,
)
lazy from attestory.masking.commands import find_argument_secrets

_SHELL_SHEBANG = r"#![^\n]*\b(?:ba|z|da|k|a)?sh\b"
_GENERATED_SCRIPT = r"(?:^|/)(?:configure|gradlew|mvnw|activate|nvm\.sh|conda\.sh)$"
"""Standard tools write these. They are long, and are treated as compiled programs."""
_PROGRAM_NAME = r"(?!run$|exec$)[a-z][\w.-]*"
_INLINE_OPTION = r"-[A-Za-z]{0,3}[ceEpr]|--(?:eval|print|execute|command)|eval|runner"


def _guess_inner_program(runner: str, words: list[str]) -> list[str]:
    """Return the first of `words` that may name a program, and is no password option's value."""
    names = {i: w for i, w in enumerate(words, 1) if re.fullmatch(_PROGRAM_NAME, w)}
    if names and any(word.startswith("-") for word in words[: min(names)]):
        for index, _ in find_argument_secrets([runner, *words], ()):
            names.pop(index, None)
    return list(names.values())[:1]


class ScriptAnalyzer(Interpreter):
    def __init__(self, classifier: PathClassifier, cwd: str) -> None:
        self.effects: set[str] = set()
        self.programs: set[str] = set()
        super().__init__(FileSystem(classifier, cwd, self.effects))
        self._active_scripts: set[tuple[str, ...]] = set()
        self._previous_words: list[str] = []
        """The last command's, which may name the files that it pipes into `xargs`."""

    def analyze_script(self, script: str) -> None:
        try:
            output = self.evaluate_script(script)
            self.evaluate_uncalled_functions()
        except ParseError, RecursionError, TimeoutError:
            self.effects.add("runs_unseen_code")
            inspect_code(script, self.files)  # a denial for the paths in it outranks the hold
            return
        if SECRET in output:
            self.effects.add("reads_credentials")

    def run_command(self, words: list[str], stdin: str | None, *, is_literal: bool = True) -> str:
        if not words:
            return ""
        program, arguments = programs.get_program_name(words[0]), words[1:]
        if UNKNOWN in program:
            self._add_unseen_code()
        elif is_literal or programs.is_known_program(program):  # a variable's value may be a secret
            self.programs.add(program[:100])
        if program == "command" and arguments[:1] in (["-v"], ["-V"]):
            return predict_output("which", arguments, stdin, self.files, self.is_output_captured)
        self.effects |= programs.get_known_effects(program, arguments)
        if program not in programs.TEXT_PROGRAMS:
            self._inspect_database_use(program, words, stdin)
        output = self._dispatch_command(program, words, stdin)
        self._previous_words = words
        if output is None:
            return predict_output(program, arguments, stdin, self.files, self.is_output_captured)
        return output

    def _dispatch_command(self, program: str, words: list[str], stdin: str | None) -> str | None:
        """Return the command's output, where an inner command or the shell's state gives it."""
        arguments = words[1:]
        if prints_environment(program, arguments):
            return UNKNOWN + "\n" + list_secret_variables()
        if program in programs.BUILTINS:
            return self._run_builtin(program, arguments, stdin)
        if program in programs.SHELLS:
            return self._run_shell(arguments, stdin)
        for script, directory in list_task_scripts(program, arguments, self.files):
            self._run_stored_script(script, [], directory=directory)
        if programs.is_runner(program, arguments):
            return self._run_inner_command(program, arguments, stdin)
        self._inspect_files(program, arguments, stdin)
        if "/" in words[0] and self._is_shell_script(words[0]):
            with self.enter_subshell():
                return self._run_script_file(words[0], arguments, stdin)
        if program in programs.INTERPRETERS or {"shell", "runner", "tinker"} & set(arguments[:2]):
            self._inspect_interpreter(program, arguments, stdin)
        elif program in programs.GREPS:
            self._inspect_search(SearchCommand(program, arguments), is_piped=stdin is not None)
        elif program == "git":
            self._inspect_git(arguments)
        elif program == "awk":
            for script in re.findall(r'\bsystem\("([^"]*)', " ".join(arguments)):
                self._run_possible_script(script)
        elif program == "find":
            self._inspect_find(arguments)
        elif program in ("fd", "fdfind"):
            self._inspect_find(translate_fd_arguments(arguments))
        elif "--" in arguments and program not in programs.TEXT_PROGRAMS:
            return self._run_inner_command(program, arguments[arguments.index("--") :], stdin)
        return None

    def _add_unseen_code(self) -> None:
        if not self.files.is_stored_script:
            self.effects.add("runs_unseen_code")

    def _run_builtin(self, program: str, arguments: list[str], stdin: str | None) -> str | None:
        operands = get_operands(arguments)
        match program:
            case "eval":
                return self.evaluate_script(" ".join(arguments), stdin)
            case "trap" if len(operands) > 1 and operands[0] != "-":
                with self.enter_subshell():
                    return self.evaluate_script(operands[0])
            case "alias":
                for definition in operands:
                    self._run_possible_script(definition.partition("=")[2])
            case "source" | "." if operands:
                self.files.record_access(
                    operands[:1], "stat" if self.files.is_stored_script else "read"
                )
                return self._run_script_file(operands[0], operands[1:], stdin)
            case "cd" | "pushd" if operands != ["-"]:
                self.files.record_access(operands, "stat")
                self.variables["OLDPWD"] = self.files.directories
                self.files.change_directory(operands[0] if operands else "~")
            case "cd" | "pushd" | "popd":
                self.files.directories = self.variables.get(
                    "OLDPWD", [self.files.classifier.project]
                )
            case "read" | "mapfile" | "readarray" | "getopts":
                value = SECRET if SECRET in (stdin or "") else UNKNOWN
                self.variables |= {name: [value] for name in operands}
            case "printf" if arguments[:1] == ["-v"]:
                self.variables |= {name: [UNKNOWN] for name in operands[:1]}
                return ""
            case "unset":
                self.variables |= {name: [""] for name in operands}
            case "set" if arguments[0] == "--" or arguments[0][:1] not in "-+":
                self.set_arguments(operands)
            case "shift":
                self.set_arguments([UNKNOWN])
            case "printenv" | "declare" | "typeset" if program == "printenv" or "-p" in arguments:
                return "\n".join(value for name in operands for value in self.get_values(name))
        return None

    def _run_shell(self, words: list[str], stdin: str | None) -> str:
        index = 0
        while index < len(words) and re.match(r"[-+].", words[index]):
            index += 2 if re.fullmatch(r"[-+][a-z]*[oO]|--rcfile|--init-file", words[index]) else 1
        options, operands = Arguments(words[:index]), [w for w in words[index:] if w != "-"]
        if options.has_option("-n", "--version"):
            return ""
        with self.enter_subshell():
            if options.has_option("-c", "--command") and operands:
                self.files.record_access(operands[1:], "read")
                self.variables["0"] = operands[1:2] or [UNKNOWN]
                self.set_arguments(operands[2:])
                return self.evaluate_script(operands[0], stdin)
            if operands and not options.has_option("-s"):
                self.files.record_access(operands, "read")
                return self._run_script_file(operands[0], operands[1:], stdin)
            if stdin is not None and (not stdin or stdin.startswith(UNKNOWN)):
                self.effects.add("runs_unseen_code")
            self.set_arguments(operands)
            return self.evaluate_script(stdin or "")

    def _is_shell_script(self, path: str) -> bool:
        if UNKNOWN in path or not any(map(self.files.is_local, self.files.resolve_path(path))):
            return False
        text = self.files.read_text(path)
        return bool(re.match(_SHELL_SHEBANG, text)) or (path.endswith(".sh") and text[:2] != "#!")

    def _run_script_file(self, path: str, arguments: list[str], stdin: str | None) -> str:
        if re.search(_GENERATED_SCRIPT, path):
            return UNKNOWN
        script = (stdin or "") if path == "/dev/stdin" else self.files.read_text(path)
        if script.startswith(UNKNOWN):
            if not is_secret_name(Path(path).name):
                self._add_unseen_code()
            return UNKNOWN
        self.variables |= {"0": [path], "BASH_SOURCE": [path]}
        self.set_arguments(arguments)
        return self._evaluate_stored_script(script.replace("\r\n", "\n"), stdin)

    def _run_stored_script(self, script: str, arguments: list[str], *, directory: str) -> None:
        with self.enter_subshell():
            self.files.directories = [directory]
            self.set_arguments(arguments)
            try:
                output = self._evaluate_stored_script(script, None)
            except ParseError:
                self.effects.add("runs_unseen_code")
                return
        if SECRET in output:
            self.effects.add("reads_credentials")

    def _evaluate_stored_script(self, script: str, stdin: str | None) -> str:
        key = (script, *self.files.directories)
        if key in self._active_scripts:
            return UNKNOWN
        self._active_scripts.add(key)
        try:
            with self._enter_stored_script():
                output = self.evaluate_script(script, stdin)
        finally:
            self._active_scripts.remove(key)
        return SECRET if SECRET in output else UNKNOWN

    @contextmanager
    def _enter_stored_script(self) -> Iterator[None]:
        was_stored, self.files.is_stored_script = self.files.is_stored_script, True
        try:
            yield
        finally:
            self.files.is_stored_script = was_stored

    def _run_possible_script(self, text: str) -> None:
        """For text that may be a shell command, or may be anything else."""
        with self.enter_subshell(), suppress(ParseError):
            if SECRET in self.evaluate_script(text):
                self.effects.add("reads_credentials")

    def _run_inner_command(self, runner: str, arguments: list[str], stdin: str | None) -> str:
        """Each runner has options of its own, so the command starts at the first known name."""
        start = next((i for i, word in enumerate(arguments) if self._starts_command(word)), None)
        runner_words, inner_words = (
            arguments[:start],
            arguments[start:] if start is not None else [],
        )
        self._inspect_files(runner, runner_words, stdin)
        self.programs.update(_guess_inner_program(runner, runner_words))
        output = UNKNOWN
        with self.enter_subshell():
            if runner == "env":
                for directory in Arguments(runner_words, "-C|--chdir").get_values("-C", "--chdir"):
                    self.files.change_directory(directory)
            if runner in programs.SCRIPT_RUNNERS or {"-c", "-C", "-S", "--call"} & set(
                runner_words
            ):
                for word in (word for word in runner_words if " " in word):
                    output += self.evaluate_script(word, stdin)
            if runner in ("ssh", "su") and stdin and len(get_operands(arguments)) <= 1:
                output += self._run_shell([], stdin)
            if runner in ("xargs", "parallel") and inner_words:
                inner_words = self._add_piped_operands(inner_words, stdin)
                stdin = None
            return self.run_command(inner_words, stdin) if inner_words else output

    def _starts_command(self, word: str) -> bool:
        is_script = (
            "/" in word and "=" not in word and " " not in word and self._is_shell_script(word)
        )
        return is_script or (
            " " not in word and programs.is_known_program(programs.get_program_name(word))
        )

    def _add_piped_operands(self, words: list[str], stdin: str | None) -> list[str]:
        program = programs.get_program_name(words[0])
        if program in programs.DELETERS:
            return [*words, UNKNOWN]
        if stdin and not stdin.startswith(UNKNOWN):
            if program in databases.CLIENT_PATTERNS or program in programs.SHELLS:
                return [*words, stdin]
            return words + stdin.split()[:256]
        source = self._previous_words if stdin is not None else []
        if source[:1] == ["find"] and FindCommand(source[1:]).exposes_secrets(words, self.files):
            self.effects.add("reads_credentials")
        return [*words, *filter(is_secret_name, remove_exclusions(source))]

    def _inspect_database_use(self, program: str, words: list[str], stdin: str | None) -> None:
        if databases.resets_database(list(map(programs.get_program_name, words)), words) or (
            program not in databases.CLIENT_PATTERNS
            and any(map(databases.has_destructive_statement, words[1:]))
        ):
            self.effects.add("deletes")
        if pattern := databases.find_client_pattern(program, programs.join_arguments(words[1:])):
            for script in databases.inspect_client(pattern, words[1:], stdin, self.files):
                self._run_possible_script(script)

    def _inspect_interpreter(self, program: str, arguments: list[str], stdin: str | None) -> None:
        if stdin and stdin.startswith(UNKNOWN) and arguments in ([], ["-"]):
            self.effects.add("runs_unseen_code")
        if re.search(r"(?:^| )-m ?attestory", " ".join(arguments)):
            self.effects.add("reaches_gate")
        if arguments[:1] == ["-m"] and arguments[1:]:
            self.effects |= programs.get_known_effects(arguments[1], arguments[2:])
        options = (re.fullmatch(_INLINE_OPTION, word.partition("=")[0]) for word in arguments[:4])
        start = next((index for index, option in enumerate(options) if option), None)
        code = [] if start is None or arguments[:1] == ["-m"] else arguments[start:]
        if program == "node" and code[:1] in (["-p"], ["--print"]):
            code = [f"console.log({word})" for word in code[1:]]
        if any(word == UNKNOWN for word in code[1:2]):
            self._add_unseen_code()
        reads_code = not code and not any(
            re.search(r"(?<!manage)\.\w+$|^-m$", w) for w in arguments[:1]
        )
        for script in inspect_code("\n".join([*code, (stdin or "") * reads_code]), self.files):
            self._run_possible_script(script)

    def _inspect_search(self, search: SearchCommand, *, is_piped: bool) -> None:
        paths = search.paths or ["."] * (search.is_recursive and not is_piped)
        self.files.record_access(paths, "search" if search.is_recursive else "read")
        if search.is_recursive and any(map(search.exposes_secrets, self.files.expand_paths(paths))):
            self.effects.add("reads_credentials")

    def _inspect_git(self, arguments: list[str]) -> None:
        for directory in self.files.directories:
            command = GitCommand(arguments, directory)
            if UNKNOWN in command.subcommand:
                self._add_unseen_code()
            if command.discards_work():
                self.effects.add("discards_work")
            if command.exposes_secrets():
                self.effects.add("reads_credentials")
            for script in command.list_inner_scripts():
                self._run_stored_script(script, [], directory=command.directory)

    def _inspect_find(self, arguments: list[str]) -> None:
        command = FindCommand(arguments)
        paths = command.list_sample_paths()
        if "-delete" in arguments and not all(
            self.files.is_disposable(path, is_recursive=True) for path in paths
        ):
            self.effects.add("deletes")
        for action in command.list_actions():
            self.files.record_access(command.roots, "search")
            if command.exposes_secrets(action, self.files):
                self.effects.add("reads_credentials")
            if programs.get_program_name(action[0]) in programs.DELETERS:
                action.insert(1, "-r")  # it deletes any number of files
            for path in paths:
                self.run_command([word.replace("{}", path) for word in action], None)

    def _inspect_files(self, program: str, arguments: list[str], stdin: str | None) -> None:
        files, operands = self.files, get_operands(arguments)
        for words, access_mode in iter_file_accesses(program, arguments):
            files.record_access(words, access_mode)
            if access_mode == "write" and program in ("curl", "wget", "tee"):
                for path in words:
                    files.record_write(path, (stdin or "") if program == "tee" else UNKNOWN)
        if program in programs.DELETERS and not all(
            files.is_disposable(path, is_recursive=is_recursive(arguments) or program == "rimraf")
            for path in operands
        ):
            self.effects.add("deletes")
        printed_paths = files.expand_paths(programs.list_printed_configuration(program, arguments))
        if any(contains_secrets(path, match_missing=False) for path in printed_paths):
            self.effects.add("reads_credentials")
        sends_environment = any(f"{SECRET}\n" in word and "=" in word for word in arguments)
        if sends_environment and program in ("curl", "wget"):
            self.effects.add("reads_credentials")
        if uploads := list_uploaded_files(program, arguments, stdin):
            self.effects.add("publishes")
            files.record_access(uploads, "read")
        excluded = Arguments(arguments, "-x|--exclude").get_values(
            "--exclude", *["-x"] * (program == "zip")
        )
        for directory in files.expand_paths(list_copied_directories(program, arguments)):
            if any(find_secret_files(directory, excluded=list_excluded_names(excluded))):
                self.effects.add("reads_credentials")
        if program == "tar" and COMMITTED in (stdin or "") and "x" in "".join(arguments[:1]):
            destinations = files.expand_paths(get_option_values(arguments, ["-C"]) or ["."])
            if any(map(files.is_persistent_file, destinations)):
                self.effects.add("discards_work")
