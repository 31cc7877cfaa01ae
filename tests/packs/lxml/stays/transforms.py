from stylesheets import transform, value

print(transform('<for-each select="//b"><sort select="."/><number format="I."/></for-each>'))
for expression in (
    "format-number(12345678901.256, '#,##0.00')",
    "generate-id(//b[2])",
    "date:difference('1900-01-01T00:00:00', '2100-03-01T12:00:00')",
    "date:seconds('2100-01-01T00:00:00Z')",
    "date:add('2024-02-28', 'P3000000000D')",
    "math:power(2, 40)",
    "count(str:tokenize('a b c'))",
    "function-available('crypto:md5')",
    "system-property('vendor')",
):
    print(value(expression))
