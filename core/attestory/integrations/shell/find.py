"""The files that a `find` command selects."""

from attestory.integrations.secret_files import is_secret_name
from attestory.integrations.shell import programs
from attestory.integrations.shell.arguments import Arguments
from attestory.integrations.shell.file_access import get_option_values, remove_exclusions
from attestory.integrations.shell.filesystem import FileSystem
from attestory.integrations.shell.searches import SearchCommand, find_secret_files


def translate_fd_arguments(arguments: list[str]) -> list[str]:
    """Return `find` arguments that select at least the same files, and run the same command."""
    exec_options = ("-x", "-X", "--exec", "--exec-batch")
    start = next((i for i, word in enumerate(arguments) if word in exec_options), len(arguments))
    if not (action := arguments[start + 1 :]):
        return []
    options = Arguments(arguments[:start], "-[deEtj]|--(?:max-depth|extension|exclude|type)")
    names = [f"*.{extension}" for extension in options.get_values("-e", "--extension")]
    tests = [word for name in names for word in ("-name", name)]
    return [*options.operands[1:], *tests, "-exec", *action, *["{}"] * ("{}" not in action)]


class FindCommand:
    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        end = next((i for i, word in enumerate(arguments) if word[:1] in "-(!"), None)
        self.roots = arguments[:end] or ["."]
        self._names = get_option_values(remove_exclusions(arguments), ("-name", "-iname"))

    def list_sample_paths(self) -> list[str]:
        """Return, for each root, a placeholder path for the files selected under it."""
        is_exact = len(self._names) == 1 and not {"-o", "-or", ","} & set(self._arguments)
        sample_name = self._names[0].replace("*", "_") if is_exact else "_"
        name = next(filter(is_secret_name, self._names), sample_name)
        return [f"{root}/{name}" for root in self.roots]

    def list_actions(self) -> list[list[str]]:
        """Return the command of each `-exec` and its like."""
        actions = []
        for index, word in enumerate(self._arguments):
            if word in ("-exec", "-execdir", "-ok", "-okdir"):
                words = self._arguments[index + 1 :]
                end = next((i for i, w in enumerate(words) if w in (";", "+")), None)
                actions.append(words[:end])
        return [words for words in actions if words]

    def exposes_secrets(self, action: list[str], files: FileSystem) -> bool:
        """Whether the command `action`, given the selected files, would print a secret."""
        program = programs.get_program_name(action[0])
        edits_in_place = program == "sed" and any(word.startswith("-i") for word in action)
        if program not in programs.TEXT_FILTERS or edits_in_place:
            return False
        search = SearchCommand(program, action[1:]) if program in programs.GREPS else None
        excluded = set(get_option_values(self._arguments, ("-name", "-iname"))) - set(self._names)
        return any(
            search is None or (search.prints_lines and search.matches_file(path))
            for root in files.expand_paths(self.roots)
            for path in find_secret_files(root, self._names, list(excluded))
        )
