# reason: locales
from stylesheets import transform

print(transform('<for-each select="//b"><sort lang="en-US"/><value-of select="."/></for-each>'))
