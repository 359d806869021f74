"""What columns are usually called, in billing exports and elsewhere.

Each pattern is searched for in a name's words, in lower case with a space between them. So
`Canceled At (UTC)`, `canceled_at` and `CanceledAt` are all `canceled at`. docs/init.md lists the
vendors' names that these patterns must cover.
"""

from churncore.parsing.flags import STAYING_NAMES

LEFT = r"\b(churn|cancel|left|leav|exit|attrit|quit|termin|laps|expir|clos|unsub|deactiv|inactiv)"
OF_SOMETHING_ELSE = r"\b(trial|period|term\b|contract|renew|since|last)"

# Ids
_PERSON = (
    r"(customer|cust|client|user|account|acct|subscriber|member|employee|merchant|buyer|shopper"
    r"|company|org|organi[sz]ation|tenant)"
)
CUSTOMER_ID = rf"\b{_PERSON}s? ?(id|key|no|num|number|code|ref|uuid|identifier)$|^{_PERSON}$|^msno$"
CUSTOMER_LABEL = rf"\be ?mail( address)?$|\b{_PERSON} name$"
SOMEONE_ELSE = r"\b(parent|ancestor|creator|owner|manager|by|referr\w*|bank|previous)\b"
ANY_ID = r"\b(id|uuid)$"
NOT_A_CUSTOMER = (
    r"\b(order|invoice|receipt|transaction|payment|charge|line|lineitem|item|product|sku|stock|plan"
    r"|price|coupon|discount|zip|post(al|code)?|store|campaign)\b"
)

# Dates
DATE = (
    r"\bdate|\b(at|on|start|end|from|to|until|created|timestamp)$|\b(start|end|event) time$"
    r"|^(year ?)?month$|^(period|yyyymm)$"
)
START = r"\b(start|beg[aiu]n|activat|subscribed|valid from|effective( from| date)?$)|^from( date)?$"
SIGNUP = r"\b(creat|sign ?(ed ?)?up|join|open|acqui|regist|hire|issue|since$)"
PURCHASE = r"\b(order|transaction|invoice|purchase|payment|charge|sale|creat)|^(date|time(stamp)?)$"
ANY_END = rf"{LEFT}|\b(end|stop)"
SERVICE_END = (
    r"\b(end(s|ed)?\b|stop|expir|termin|churn|laps|left|leav|exit|attrit|quit|clos|deactiv|inactiv)"
    r"|\b(valid|effective|paid|active) (to|until|till|through|thru)\b|^(to|until)( date)?$"
)
CLICK = r"\b(cancel|unsub|notice)"
"""The day on which someone asked to cancel, which may be well before their service ends."""
OF_A_PERIOD = r"\b(period|term|cycle|current|renew\w*)\b"
PERIOD_END = r"\b(period|term|cycle) end|\bpaid (until|through|thru|to)\b"
NEXT_PAYMENT = r"\bnext (bill|payment|charge|renew)|^renew\w* (date|at|on)$"
ASIDE = (
    r"\b(trial|last|next|previous|updated|modified|birth|dob|due|grace|refund\w*|pause\w*|resume"
    r"|card|coupon|discount|ship\w*|deliver\w*|fulfil\w*|anchor)\b"
)
"""Dates that neither start nor end a customer's service."""

# Flags and categories
EVENT = rf"{LEFT}|{STAYING_NAMES}|\b(event|turnover|surrender|death|status|state)"
STATUS = r"\b(status|state)$"
NOTICE_FLAG = r"\bcancel\w* at (period|term) end|\b(pending|scheduled) cancel|\bnon renewing"
CAUSE = (
    rf"({LEFT}|\bend)\w* (reason|cause|type)( code)?$|^(reason|cause)( code)?$"
    rf"|^(reason|cause) (for|of) ({LEFT}|end)"
)

# Numbers
DURATION = r"\b(tenure|duration|lifetime|length|stay)\b|^(time|days|weeks?|months?|years)\b"
ENTRY = r"^(t ?)?(start|entry|enter|from)( (time|day|week|month|age)s?)?$"
EXIT = r"^(t ?)?(stop|exit|end|to)( (time|day|week|month|age)s?)?$"
UNIT = r"\b(day|week|month)s?\b"
_PEOPLE = r"(customer|subscriber|account|member|client|people)s?"
COUNT = (
    rf"^((n|num|no|number|count|total)( of)? )?{_PEOPLE}( count)?$|^(n|count|freq|headcount)$"
    r"|^(case|row|sample|frequency) weight$"
)
RECURRING_REVENUE = r"\b(mrr|arr|recurring revenue)\b"
TOTAL = r"^((order|invoice|grand|line) )?(total|amount)( (amount|price|sales|paid))?$"
AMOUNT = r"\b(amount|total|subtotal|value|revenue|sales|spend|paid)\b"
PART_OF_AN_AMOUNT = (
    r"\b(refund\w*|discount|tax\w*|shipping|fees?|coupon|change|delta|previous|prior|last|next"
    r"|lifetime|due|items|quantity|qty)\b"
)
PRICE = r"\b(price|item cost)\b"
QUANTITY = r"\b(quantity|qty|units)\b"
ORDER = r"^(order|invoice|receipt|basket|transaction) ?(id|no|number|name)?$"
OF_AN_ORDER = r"^order (id|no|number|date)$|\blineitem\b"
