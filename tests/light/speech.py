"""Synthetic transcripts on three distinct topics, in a few languages."""

from chaptering.core.options import Options
from chaptering.core.recording import Recording, Segment

ENGLISH = [
    """A volcano forms where molten rock rises through the crust of the earth. The magma collects in a
    chamber under the volcano. Gas builds up in the magma until the pressure breaks the rock. Then the
    volcano erupts and lava flows down its sides. Ash from the eruption can travel for thousands of miles.
    The lava cools into new rock, and the volcano grows taller. Geologists watch for small earthquakes that
    warn of an eruption. Some volcanoes sleep for centuries between their eruptions.""",
    """Chess is a game for two players on a board of sixty-four squares. Each player begins with eight
    pawns, a king and a queen. The queen is the strongest piece on the chess board. A good opening brings
    the knights and bishops out early. You should castle soon to keep your king safe. A pawn that reaches
    the far side of the board becomes a queen. The game ends in checkmate when the king cannot escape.
    Strong chess players think many moves ahead of their opponent.""",
    """A mortgage is a loan that you take from a bank to buy a house. The bank asks for a deposit before it
    grants the mortgage. You repay the loan with interest over twenty or thirty years. A fixed interest rate
    keeps your monthly payment the same. With a variable rate the payment on the mortgage can rise. The bank
    checks your income and your other debts first. Paying a little extra each month shortens the loan. When
    the mortgage is paid off, the house belongs to you.""",
]
GERMAN = [
    """Ein Vulkan entsteht dort, wo geschmolzenes Gestein durch die Erdkruste steigt. Das Magma sammelt sich
    in einer Kammer unter dem Vulkan. Im Magma wächst der Druck, bis das Gestein bricht. Dann bricht der
    Vulkan aus und Lava fließt die Hänge hinab. Die Asche kann viele tausend Kilometer weit fliegen. Die
    Lava erkaltet zu neuem Gestein und der Vulkan wächst. Kleine Erdbeben warnen die Geologen vor einem
    Ausbruch.""",
    """Schach ist ein Spiel für zwei Spieler auf einem Brett. Jeder Spieler beginnt mit acht Bauern, einem
    König und einer Dame. Die Dame ist die stärkste Figur auf dem Brett. Eine gute Eröffnung bringt Springer
    und Läufer früh ins Spiel. Mit der Rochade bringt man den König in Sicherheit. Das Spiel endet, wenn der
    König matt gesetzt ist. Starke Spieler denken im Schach viele Züge voraus.""",
]
JAPANESE = [
    "火山は地下のマグマが地表に出てできた山です。マグマは火山の下にたまっていきます。圧力が高まると火山は噴火します。"
    "噴火すると溶岩が山の斜面を流れます。火山灰は遠くの町まで飛んでいきます。溶岩は冷えて新しい岩石になります。"
    "小さな地震は噴火の前ぶれとされています。",
    "将棋は二人の棋士が盤の上で戦うゲームです。将棋では相手から取った駒を使えます。飛車と角はとても強い駒とされています。"
    "序盤では王将をしっかり守ることが大切です。相手の王将を詰ませると勝ちになります。強い棋士は何十手も先を読んでいます。"
    "将棋の名人戦は毎年春に行われています。",
]
SECONDS_PER_BYTE = 0.07


def spoken(topics, **options):
    """Return a recording of `topics` without pauses, and the start time of each topic."""
    sentences, starts, time = [], [], 0.0
    for topic in topics:
        starts.append(time)
        for text in " ".join(topic.split()).replace(". ", ".\n").replace("。", "。\n").splitlines():
            end = time + len(text.encode()) * SECONDS_PER_BYTE
            sentences.append(Segment(time, end, text))
            time = end
    return Recording("talk", "talk", Options(**options), duration=time, transcript=sentences), starts


def word_by_word(sentences):
    for sentence in sentences:
        words = sentence.text.split()
        word_seconds = (sentence.end - sentence.start) / len(words)
        for index, word in enumerate(words):
            yield Segment(
                sentence.start + index * word_seconds, sentence.start + (index + 1) * word_seconds, word
            )
