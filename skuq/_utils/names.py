"""How users' names, labels and categories are matched."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable

_PLAIN = re.compile(r"[A-Za-z][!-~]*|-?[0-9]+(\.[0-9]*[1-9])?")
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_ALLELES = re.compile(r"((\w)/?\2 ?)+")
# Such words differ by one sign on purpose. So do those of scripts that have a sign for a word.
_GRADE = re.compile(r".?|[ivx]+|.*[\d\u2e80-\ud7af].*")
_ADDRESS = re.compile(r"(.{0,60}<)?[^\s@]{1,64}@[^\s@]{1,200}\.\w+>?")
_LONGEST_QUOTE, _FEWEST_PEOPLE, _MOST_WORDS_OF_A_NAME = 60, 5, 8

# These match a column's words_of. Under a row's or a subject's name, the cells decide.
_PERSON = (
    "client|customer|donor|employee|member|participant|patient|person|respondent|speaker|student"
    "|user"
)
_SUBJECT = f"{_PERSON}|animal|case|mouse|mrn|pid|record|sample|specimen|subject"
_ROW = (
    "accession|barcode|counter|entry|file|filename|index|invoice|key|line|name|no|nr|obs"
    "|observation|order|phone|row|run|seq|sequence|serial|ticket"
)
_NUMBER = r"[\W_]?(id|no\.?|nr\.?|num|number|code|#)"
NAMES_AN_IDENTIFIER = re.compile(
    r"(^|[\W_])(id|uuid|guid|identifier)$|^id[\W_]|^(#|idx|unnamed: 0)$"
    rf"|^({_SUBJECT}|row|serial){_NUMBER}$"
)
NAMES_A_ROW = re.compile(rf"^({_ROW})({_NUMBER}|\.)?$")
NAMES_A_SUBJECT = re.compile(rf"^({_SUBJECT})({_NUMBER}|[\W_]?name)?$")
_NAMES_A_PERSON = re.compile(
    rf"^({_PERSON}|author|owner|sender)$|^({_SUBJECT}|author|contact|doctor|family|first|fore|full"
    r"|given|last|nick|owner|sender|sur)?[\W_]?name$"
    r"|(^|[\W_])(e[\W_]?mail|address|iban|phone|ssn|telephone)([\W_]?(no\.?|number))?$"
)


def tidy(name: object) -> str:
    """Remove what nobody means: stray or invisible spaces, and a whole number's ``.0``."""
    if isinstance(name, str) and _PLAIN.fullmatch(name):
        return str(name)
    text = unicodedata.normalize("NFC", str(name))
    for invisible in "\0\u200b\ufeff":
        text = text.replace(invisible, "")
    text = " ".join(text.split())
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def fold(name: object) -> str:
    """Reduce a name, label or category to what matters when matching it."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def words_of(name: object) -> str:
    """Fold a column's name, with a space between the words of one such as patientID."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))


def has_identifiers_name(name: object) -> bool:
    return bool(NAMES_AN_IDENTIFIER.search(words := words_of(name)) or NAMES_A_ROW.match(words))


def is_personal(name: str, cells: Iterable[str]) -> bool:
    """Recognise a column of text that says who someone is, which no model or page may hold."""
    distinct = set(cells) - {""}
    if _NAMES_A_PERSON.search(words_of(name)) and len(distinct) >= _FEWEST_PEOPLE:
        # A column called email may as well hold the letter itself.
        return sum(each.count(" ") for each in distinct) < _MOST_WORDS_OF_A_NAME * len(distinct)
    addresses = (each for each in distinct if "@" in each and _ADDRESS.fullmatch(each))
    return len(list(addresses)) > len(distinct) / 2


def fold_label(label: object) -> str:
    """Fold a label. Some files end theirs with a full stop."""
    return fold(label).removesuffix(".")


def case_matters(names: Iterable[str]) -> bool:
    """Tell whether tidy names differ by letter case on purpose, as AA, Aa and aa do."""
    spellings = set(names) - {""}
    folded = set(map(fold, spellings))
    is_one_symbol = len(folded) == 1 and all(len(name) <= 2 for name in folded)
    return len(folded) < len(spellings) and (is_one_symbol or all(map(_ALLELES.fullmatch, folded)))


def merged_spellings(names: Iterable[str], key: Callable[[str], str] = fold) -> list[list[str]]:
    """Return the sets of names that share a ``key``, each in the given order."""
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        spellings.setdefault(key(name), []).append(name)
    return [group for group in spellings.values() if len(group) > 1]


def near_names(name: str, names: Iterable[str]) -> str:
    """Return a sentence on the names that are spelled nearly as ``name``, if there are any."""
    folded = {fold(each): each for each in names}
    near = difflib.get_close_matches(fold(name), folded, n=1, cutoff=0.7)
    return f" The nearest name is {folded[near[0]]!r}." if near else ""


def one_slip_apart(first: str, second: str) -> bool:
    """Tell whether one letter is missing, wrong or swapped, in a word that is no grade or code."""
    start = sum(first[:end] == second[:end] for end in range(1, min(len(first), len(second)) + 1))
    a, b = first[start:], second[start:]
    is_slip = a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[1::-1], a[2:]) == (b[:2], b[2:])
    words = set(re.split(r"[\W_]", first)) ^ set(re.split(r"[\W_]", second))
    return is_slip and first != second and not any(map(_GRADE.fullmatch, words))


def listed(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names, for a message."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(str(name)[:_LONGEST_QUOTE]) for name in names[:most]) + more
