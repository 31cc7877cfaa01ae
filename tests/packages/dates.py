import zoneinfo
from importlib.metadata import version

from dateutil import parser, relativedelta, rrule, tz

start = parser.parse("31 January 2024, 9:30 pm").replace(tzinfo=tz.gettz("Europe/Oslo"))
print(start + relativedelta.relativedelta(months=1), start.astimezone(tz.gettz("Asia/Tokyo")))
print([str(it) for it in rrule.rrule(rrule.MONTHLY, start, count=3, byweekday=rrule.FR(-1))])
print(version("python-dateutil"))
print(sorted(zoneinfo.available_timezones()), zoneinfo.ZoneInfo("localtime").tzname(start))
