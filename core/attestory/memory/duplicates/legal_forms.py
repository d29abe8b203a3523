"""Legal forms of companies, such as Ltd and GmbH, which name comparison ignores."""

_SUFFIXES = """
ab ad ag aktiebolag aktiengesellschaft anonim aps as asa berhad bhd bv bvba cia cic cjsc co
companhia compania compagnie company corp corporation cv dac doo dd ead ehf eireli eood eurl ev fzc
fzco fze gaisha gbr ggmbh gie gk gmbh hf ike inc incorporated incorporation jsc kabushiki kaisha kft
kabushikigaisha kabushikikaisha kg kgaa kk lda limitada limited llc lllp llp lp ltd ltda ltee mbh nv
nyrt oao ohg ojsc ood ooo opc ou oy oyj pbc pc pjsc plc pllc private proprietary pte pty pvt sa sab
sae sapi sarl sas sasu sau scarl scrl sdn se sia sirketi sl slu snc sp spa spol sprl srl sro sti tbk
uab ug ulc vof wll zao zoo zrt
"""
_PREFIXES = "ab ao cjsc jsc llc oao ojsc ooo oy pao pjsc pt sia uab zao"
_PHRASES = """
limited liability company, limited liability partnership, limited partnership,
public limited company, public company limited, public benefit corporation,
public joint stock company, open joint stock company, closed joint stock company,
joint stock company, community interest company, kabushiki kaisha, sociedad anonima,
sociedade anonima, societe anonyme, societa per azioni, sa de cv, s de rl de cv, s de rl,
sp z oo, sp z o o, gesellschaft mit beschrankter haftung
"""

SUFFIXES = frozenset(_SUFFIXES.split())
PREFIXES = frozenset(_PREFIXES.split())
PHRASES = sorted((phrase.strip() for phrase in _PHRASES.split(",")), key=len, reverse=True)
