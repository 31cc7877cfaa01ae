# reason: clock
from stylesheets import value

print(value("date:year() > 2000"))
