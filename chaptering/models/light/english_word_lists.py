"""English word lists and patterns that the light models use without training."""

import re
from collections.abc import Sequence

# Frequent in any English speech, and rare in other languages.
_MARKER_WORDS = frozenset(
    "the and that you this with what have they it it's that's your are about from there which would".split()  # noqa: SIM905
)
_TYPICAL_MARKER_FRACTION = 0.16  # Of all words in English speech.

_STOP_WORD_TEXT = """
a about above absolutely across actually after again against ago ah all almost along already alright also
although always am among an and another any anybody anyone anything anyway are aren't around as ask asked at
away back basically be became because become been before began behind being believe best better between big
bit both but by call called came can can't cannot certain certainly come comes coming cool could couldn't
couple course day definitely did didn't different do does doesn't doing don't done down during each either
else end enough especially essentially even ever every everybody everyone everything exactly example fact far
feel few find first for four from further get gets getting give given go goes going gone gonna good got gotta
great guess guy guys had hadn't happen happened happening happens has hasn't have haven't having he he'd he'll
he's hello her here here's hers herself hey hi him himself his hmm how however huh i i'd i'll i'm i've if
important in instead interesting into is isn't it it'll it's its itself just keep kind kinda knew know known
last later least less let let's like literally little long look looked looking looks lot lots made make makes
making man many may maybe me mean means mhm might mm mm-hmm more most much must my myself need needs never new
next nice no nobody nor not nothing now obviously of off often oh ok okay on once one ones only onto or other
others our ours out over own part people perhaps please point pretty probably put question quite rather real
really right said same saw say saying says second see seem seems seen several shall she she's should shouldn't
since so some somebody someone something sometimes sorry sort start started still stuff such sure take takes
taking talk talked talking tell than thank thanks that that's the their them themselves then there there's
therefore these they they'd they'll they're they've thing things think thinking this those though thought
three through time to today together told too took totally toward towards tried true try trying two uh um
under until up upon us use used uses using usually very wanna want wanted wants was wasn't way ways we we'd
we'll we're we've well went were weren't what what's whatever when where whether which while who who's whole
whom whose why will with within without won't would wouldn't wow yeah year years yep yes yet you you'd you'll
you're you've your yours yourself
"""
STOP_WORDS = frozenset(_STOP_WORD_TEXT.split())

_HEADING_WORD_TEXT = """
ad advice analysis approach background basics beginning benefits break career challenges changes closing
comparison conclusion cons credits demo differences discussion early ending examples experience explained
final future getting history impact importance intro introducing introduction issues journey key lessons life
limitations news opening origins outro overview plans problems process pros q questions reaction recap
recommendations reflections remarks resources response results review rise risks role setup sponsor state step
steps story strategy summary takeaways thoughts tips understanding update updates versus vs welcome wrap-up
"""
# Generic words that a title may contain although the transcript does not.
HEADING_WORDS = frozenset(_HEADING_WORD_TEXT.split())

GREETING = re.compile(r"\b(?:welcome|hello|hi|hey|today|episode|podcast|video|my name)\b", re.I)
FAREWELL = re.compile(r"\b(?:thanks?|bye|goodbye|subscribe|see you|next time)\b", re.I)
_PROFANITY = re.compile(r"fuck|shit(?:s|ty)?\b|\b(?:bitch|asshole|(?:cunt|nigga|nigger|faggot)s?\b)", re.I)


def has_profanity(text: str) -> bool:
    """Return whether `text` contains a word that is unfit for a published title."""
    return bool(_PROFANITY.search(text))


def detect_english_passages(passages: Sequence[Sequence[str]]) -> list[bool]:
    """Return whether each list of lowercase words is English, judged with three passages on either side."""
    excess_counts = [
        sum(map(_MARKER_WORDS.__contains__, words)) - len(words) * _TYPICAL_MARKER_FRACTION / 4
        for words in passages
    ]
    return [sum(excess_counts[max(0, index - 3) : index + 4]) > 0 for index in range(len(passages))]


def is_english(words: Sequence[str]) -> bool:
    return detect_english_passages([words])[0]
