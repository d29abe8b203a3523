"""Place names and directions. They distinguish similar names but never identify one alone."""

_STATE_CODES = """
AK AL AR AZ CA CO CT DC DE FL GA HI IA ID IL IN KS KY LA MA MD ME MI MN MO MS MT NC ND NE NH NJ NM
NV NY OH OK OR PA RI SC SD TN TX UT VA VT WA WI WV WY BC MB NB NS ON QC SK
"""
_DIRECTIONS = """
north south east west northern southern eastern western northeast northwest southeast southwest
upper lower junior senior jr sr
"""
_PLACES = """
africa african america american arab arctic asia asian atlantic australia australian caribbean
europe european mediterranean nordic pacific emea apac latam
afghanistan albania algeria angola argentina armenia austria austrian azerbaijan bangladesh belarus
belgium belgian bolivia brazil brazilian britain british bulgaria cambodia cameroon canada canadian
chile china chinese colombia congo croatia cuba cyprus czech denmark danish dutch ecuador egypt
england english estonia ethiopia finland finnish france french gambia georgia germany german ghana
greece greek guatemala guinea hungary hungarian iceland india indian indonesia iran iraq ireland
irish israel italy italian jamaica japan japanese jordan kazakhstan kenya korea korean kuwait
latvia lebanon libya lithuania luxembourg malawi malaysia mali malta mexico mexican mongolia
morocco myanmar nepal netherlands niger nigeria norway norwegian oman pakistan panama paraguay peru
philippines poland polish portugal portuguese qatar romania russia russian rwanda saudi scotland
scottish senegal serbia singapore slovakia slovenia somalia spain spanish sudan sweden swedish
swiss switzerland syria taiwan tanzania thailand tunisia turkey turkish uganda uk ukraine uruguay
us usa uzbekistan venezuela vietnam wales yemen zambia zealand zimbabwe
alabama alaska arizona arkansas california carolina colorado connecticut dakota delaware florida
hawaii idaho illinois indiana iowa kansas kentucky louisiana maine maryland massachusetts michigan
minnesota mississippi missouri montana nebraska nevada ohio oklahoma oregon pennsylvania tennessee
texas utah vermont virginia washington wisconsin wyoming alberta ontario quebec queensland
anhui fujian guangdong hebei henan hubei hunan jiangsu shandong sichuan yunnan zhejiang
amsterdam bangkok barcelona beijing berlin boston brussels cairo cambridge chengdu chicago delhi
dubai dublin geneva guangzhou hangzhou houston istanbul kyoto lagos lisbon london madrid melbourne
milan montreal moscow mumbai munich nanjing osaka oxford paris portland rome seattle seoul shanghai
shenzhen stockholm suzhou sydney tianjin tokyo toronto vienna warsaw wuhan york zurich
"""

STATE_CODES = frozenset(_STATE_CODES.split())
DIRECTIONS = frozenset(_DIRECTIONS.split())
PLACES = frozenset(_PLACES.split())
