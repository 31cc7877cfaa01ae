import jinja2

pages = {
    "base": "<h1>{% block title %}{% endblock %}</h1>{% block body %}{% endblock %}",
    "list": "{% extends 'base' %}{% block title %}{{ title | upper }}{% endblock %}{% block body %}"
    "{% for name, price in items | dictsort %}<li>{{ name }}: {{ '%.2f' % price }}</li>{% endfor %}"
    "{% endblock %}",
}
site = jinja2.Environment(loader=jinja2.DictLoader(pages), autoescape=True)
print(site.get_template("list").render(title="a & b", items={"<tea>": 2.5, "cake": 4}))
try:
    jinja2.Template("{{ missing.name }}").render()
except jinja2.UndefinedError as error:
    print(error)
