"""Words that are common in names, and their variant spellings."""

_FILLERS = """
& + a an and at for in of on the to d da das de degli dei del della delle der des di die do dos du
e el en et fur l la las le les los para pour und van voor y
"""
# Words that can be added to or omitted from a company's name without changing its identity.
_DESCRIPTORS = """
group holding international global worldwide enterprise industry industrial technology solution
system service laboratory science scientific research development pharmaceutical therapeutic
biotechnology bioscience biopharmaceutical biological bio software consulting consultant partner
associate venture product manufacturing engineering innovation brand trading
"""
# Organizations of different types are distinct, whatever else their names share.
_ORGANIZATION_TYPES = """
academy administration agency alliance association authority bank board bureau center church city
clinic club college commission committee consortium council county department division faculty
federation foundation fund government hospital institute institution league library ministry museum
network observatory office organization press program project school society trust union university
"""
# Groups of types that are used interchangeably for one organization.
_RELATED_ORGANIZATION_TYPES = """
college university, center institute, fund foundation trust, clinic hospital, association society
"""
_COMMON_WORDS = """
advanced aerospace agricultural agriculture analytic applied art automotive biology biomedical
business cancer capital care central chemical chemistry chief child clinical communication community
computer conservation construction control cultural culture data design device diagnostic digital
director disease economic education electric electrical electronic energy engineer environment
environmental federal finance financial food forest future general green head health healthcare
heart heritage high higher history human information instrument insurance investment law life
logistic machine machinery management manager marine marketing material media medical medicine
mining modern motor municipal national natural nature new normal nursing officer oil open operation
people physic policy polytechnic power precision president provincial public regional resource
robotic royal safety saint sale security smart social space sport state steel study support
sustainable team technical technological telecommunication training transport united vice water
woman world
"""
# Each line is a word, then its abbreviations, spellings and translations.
_VARIANTS = """
academy acad academia academie akademie accademia
association assn assoc asociacion associacao associazione
biopharmaceutical biopharma biopharm
biotechnology biotech biotecnologia biotechnologie
brother bros
center centre ctr centro centrum zentrum
child children childrens
college coll colegio
department dept departamento departement
development dev
engineering eng engg ingenieria engenharia ingenierie ingegneria
foundation fdn fundacion fundacao fondation fondazione stiftung stichting
government govt
group grp groupe grupo gruppe gruppo
hospital hosp hopital ospedale
institute inst institut instituto istituto instituut instytut
international intl int internacional internationale
laboratory lab labs laboratoire laboratoires laboratorio laboratorios
management mgmt
manufacturing mfg
ministry ministerio ministere ministero ministerium
mount mt
museum museo musee museu
national natl nacional nationale nazionale
organization org organisation organizacion
pharmaceutical pharma pharm pharmaceutica farma farmaceutica
program programme
saint st
science sci ciencia ciencias
research investigacion investigacao recherche ricerca forschung
service svc svcs servicio servico servizi
society soc sociedad sociedade societe societa
solution soluciones solucoes soluzioni
system sys sistema sistemi systeme
technology tech technol tecnologie tecnologia technologie
university univ universidad universidade universita universitat universitaet universite
university universiteit universitet universitas universiti universitesi universitatea uniwersytet
woman women womens
brazil brasil
germany deutschland
italy italia
poland polska
spain espana
sweden sverige
"""
_NUMBERS = (
    "one two three four five six seven eight nine ten",
    "first second third fourth fifth sixth seventh eighth ninth tenth",
    "- ii iii iv - vi vii viii ix - xi xii xiii xiv xv xvi",
)

FILLERS = frozenset(_FILLERS.split())
DESCRIPTORS = frozenset(_DESCRIPTORS.split())
ORGANIZATION_TYPES = frozenset(_ORGANIZATION_TYPES.split())
RELATED_ORGANIZATION_TYPES = [
    frozenset(group.split()) for group in _RELATED_ORGANIZATION_TYPES.split(",")
]
COMMON_WORDS = frozenset(_COMMON_WORDS.split())
VARIANTS = {word: line.split()[0] for line in _VARIANTS.splitlines() for word in line.split()}
NUMBERS = {word: str(n) for line in _NUMBERS for n, word in enumerate(line.split(), 1)}
