# reason: libgcrypt
from stylesheets import value

print(value("crypto:md5('a')"))
