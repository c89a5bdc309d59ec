"""The built-in datasets. Each file holds one corpus's addresses, sizes and reader."""

from data_prep.corpora import debatesum, demo, disflqa, gyafc, mlqa, mscoco, newsqa, parabank, slurp, tldr
from data_prep.corpora.corpus import Corpus

CORPORA: dict[str, Corpus] = {
    corpus.name: corpus
    for module in (mscoco, parabank, debatesum, tldr, newsqa, mlqa, gyafc, disflqa, slurp, demo)
    for corpus in module.CORPORA
}
