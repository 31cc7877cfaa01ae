# Dates and times. Each cell is a job of its own: see docs/benchmark.md.

# %% count the days between two dates
from datetime import date
gap = date(2031, 3, 9) - date(1994, 11, 27)
print(gap.days, divmod(gap.days, 7), date(1994, 11, 27).strftime("%A"))

# %% show a meeting in four zones
from datetime import datetime
from zoneinfo import ZoneInfo
start = datetime(2025, 3, 20, 9, 30, tzinfo=ZoneInfo("America/Chicago"))
for zone in ["Europe/Berlin", "Asia/Kolkata", "Pacific/Auckland", "UTC"]:
    print(f"{zone:18}{start.astimezone(ZoneInfo(zone)):%a %H:%M %Z}")

# %% add working days
from datetime import date, timedelta
day, left, holidays = date(2025, 12, 19), 10, {date(2025, 12, 25), date(2026, 1, 1)}
while left:
    day += timedelta(1)
    left -= day.weekday() < 5 and day not in holidays
print(day)

# %% normalise mixed date formats
from datetime import datetime
for text in ["03/04/2024", "4 March 2024", "Mar 4, 24", "2024-13-01"]:
    for form in ["%m/%d/%Y", "%d %B %Y", "%b %d, %y", "%Y-%m-%d"]:
        try:
            print(datetime.strptime(text, form).date())
            break
        except ValueError:
            pass
    else:
        print("cannot read", text)

# %% print a month's calendar
import calendar
print(calendar.TextCalendar(calendar.SUNDAY).formatmonth(2028, 2), calendar.leapdays(2000, 2100))

# %% convert epoch milliseconds
from datetime import UTC, datetime
for stamp in [0, 1_700_000_000_123, 2**31 * 1000]:
    print(datetime.fromtimestamp(stamp / 1000, UTC).isoformat(timespec="milliseconds"))

# %% find free slots in a day
busy, cursor = sorted([("09:00", "10:30"), ("13:00", "14:00"), ("10:00", "11:15"), ("15:45", "17:00")]), "08:30"
for start, end in busy + [("18:00", "18:00")]:
    if start > cursor:
        print(cursor, "to", start)
    cursor = max(cursor, end)

# %% read ISO durations
import re
from datetime import timedelta
for text in ["PT1H30M", "P2DT45S", "PT90M"]:
    parts = re.fullmatch(r"P(?:(?P<days>\d+)D)?T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>\d+)S)?", text)
    print(timedelta(**{k: int(v) for k, v in parts.groupdict("0").items()}))

# %% list a cron line's next runs
from datetime import datetime, timedelta
from itertools import count, islice
minutes = (datetime(2025, 5, 30, 16, 50) + timedelta(minutes=n) for n in count())
for t in islice((t for t in minutes if t.minute % 20 == 0 and 9 <= t.hour < 17 and t.weekday() < 5), 4):
    print(t.ctime())

# %% bill monthly from the 31st
import calendar, datetime
for n in range(6):
    year, month = divmod(2023 * 12 + 11 + n, 12)
    print(datetime.date(year, month + 1, min(31, calendar.monthrange(year, month + 1)[1])))

# %% measure a shift across a clock change
from datetime import UTC, datetime
from zoneinfo import ZoneInfo
zone = ZoneInfo("Europe/London")
start, end = datetime(2024, 10, 26, 22, tzinfo=zone), datetime(2024, 10, 27, 6, tzinfo=zone)
print("on the wall", end - start, "worked", end.astimezone(UTC) - start.astimezone(UTC))

# %% split clicks into visits
from datetime import datetime
from itertools import pairwise
clicks = [datetime.fromisoformat(f"2024-06-01T{t}Z") for t in ["08:00", "08:10", "09:05", "09:06", "13:00"]]
print(1 + sum((b - a).total_seconds() > 1800 for a, b in pairwise(clicks)), "visits")

# %% group by ISO week
from datetime import date, timedelta
from itertools import groupby
days = [date(2020, 12, 24) + timedelta(3 * n) for n in range(8)]
for (year, week), group in groupby(days, lambda d: d.isocalendar()[:2]):
    print(f"{year}-W{week:02}", [d.day for d in group])

# %% check an HTTP date's age
from email.utils import format_datetime, parsedate_to_datetime
modified = parsedate_to_datetime("Tue, 15 Oct 2024 07:28:00 GMT")
fetched = parsedate_to_datetime("Wed, 16 Oct 2024 01:00:00 -0700")
print(fetched - modified, format_datetime(modified, usegmt=True))

# %% use the process's time zone
import os, time
os.environ["TZ"] = "Asia/Tokyo"
time.tzset()
print(time.strftime("%F %T %Z", time.localtime(1_720_000_000)))

# %% find third Fridays with dateutil
from datetime import datetime
from dateutil.rrule import FR, MONTHLY, rrule
print([f"{d:%d %b}" for d in rrule(MONTHLY, count=5, byweekday=FR(3), dtstart=datetime(2025, 1, 1))])

# %% say how long ago
def ago(seconds):
    for unit, size in [("year", 31_557_600), ("day", 86_400), ("hour", 3600), ("minute", 60)]:
        if n := seconds // size:
            return f"{n} {unit}{'s' * (n > 1)} ago"
    return "just now"
print([ago(s) for s in (12, 61, 7300, 400_000, 10**8)])

# %% retry with a back-off
import time
def flaky(calls=[]):
    calls.append(1)
    if len(calls) < 3:
        raise TimeoutError(f"attempt {len(calls)}")
    return "done"
for attempt in range(5):
    try:
        print(flaky())
        break
    except TimeoutError as error:
        print("retrying after", error)
        time.sleep(0.005 * 2**attempt)
