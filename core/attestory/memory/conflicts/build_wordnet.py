"""Rebuild wordnet.json from WordNet 3.0, as Debian's wordnet-base installs it.

python build_wordnet.py /usr/share/wordnet > wordnet.json
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# An antonym pointer in wndb(5): the synset, its part of speech, and the word on each side.
_ANTONYM = re.compile(r" ! (\d{8}) \w (\w\w)(\w\w)")
# Nouns for animals, people and body parts pair counterparts (king, queen), not opposites.
_COUNTERPART_FILES = {"05", "08", "18"}


def _iter_antonyms(data_path: Path) -> Iterator[str]:
    lines = [line for line in data_path.read_text().splitlines() if line[0] != " "]
    synsets = {line[:8]: line.split() for line in lines}
    for line in lines:
        fields = synsets[line[:8]]
        for target, source_index, target_index in _ANTONYM.findall(line.partition("|")[0]):
            pair = (
                fields[2 + 2 * int(source_index, 16)],
                synsets[target][2 + 2 * int(target_index, 16)],
            )
            words = sorted(word.partition("(")[0] for word in pair)
            if fields[1] not in _COUNTERPART_FILES and all(map(_is_lowercase_word, words)):
                yield " ".join(words)


def _is_lowercase_word(word: str) -> bool:
    return word.isalpha() and word.islower()


def build_lexicon(wordnet_directory: Path) -> dict[str, list[str]]:
    header = [
        line for line in (wordnet_directory / "data.adj").read_text().splitlines() if line[0] == " "
    ]
    parts_of_speech = ("adj", "adv", "noun")
    verbs = [line.split()[:2] for line in (wordnet_directory / "verb.exc").read_text().splitlines()]
    return {
        "licence": [line.strip().partition(" ")[2] for line in header],
        "antonyms": sorted(
            {
                pair
                for p in parts_of_speech
                for pair in _iter_antonyms(wordnet_directory / f"data.{p}")
            }
        ),
        "verb_antonyms": sorted(set(_iter_antonyms(wordnet_directory / "data.verb"))),
        "irregular_verbs": [
            f"{form} {verb}"
            for form, verb in verbs
            if _is_lowercase_word(form + verb) and not form.endswith(("ed", "ing", "s"))
        ],
    }


if __name__ == "__main__":
    print(json.dumps(build_lexicon(Path(sys.argv[1])), indent=0))
