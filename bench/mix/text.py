# Text. Each cell is a job of its own: see docs/benchmark.md.

# %% count the commonest words
import re
from collections import Counter
text = "The tide came in and the boats rose. The tide went out, and the boats sat in the mud."
for word, count in Counter(re.findall(r"[a-z]+", text.lower())).most_common(5):
    print(f"{word:<8}{count}")

# %% count a letter in a word
word = "strawberry preserves"
print(word.count("r"), [i for i, c in enumerate(word) if c == "r"])

# %% make slugs from titles
import re, unicodedata
for title in ["Crème Brûlée: A How-To", "  10 Things   about Ångström ", "¿Qué pasa?"]:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    print(re.sub(r"[^a-z0-9]+", "-", plain.lower()).strip("-"))

# %% diff two configurations
import difflib
old = "host=db1\nport=5432\npool=5\nssl=off\n".splitlines(True)
new = "host=db2\nport=5432\npool=5\nssl=on\nretries=3\n".splitlines(True)
print("".join(difflib.unified_diff(old, new, "old.conf", "new.conf")))

# %% wrap a commit message
import textwrap
body = "Retry the upload when the server closes an idle connection, since the pool cannot tell before it writes."
print(textwrap.fill(body, 40, initial_indent="* ", subsequent_indent="  "))
print(textwrap.shorten(body, 30))

# %% parse an access log
import re
log = '''10.0.0.1 - - [03/Mar/2024:10:01:07 +0000] "GET /cart HTTP/1.1" 200 512
10.0.0.2 - - [03/Mar/2024:10:01:09 +0000] "POST /pay HTTP/1.1" 502 0
garbage'''
pattern = re.compile(r'(?P<ip>\S+) .*?\[(?P<when>.+?)\] "(?P<verb>\w+) (?P<path>\S+).*?" (?P<status>\d+)')
for line in log.splitlines():
    m = pattern.match(line)
    print(m.groupdict() if m else "skipped")

# %% pull the links out of HTML
from html.parser import HTMLParser
class Links(HTMLParser):
    def handle_starttag(self, tag, attrs):
        if tag == "a":
            print(self.getpos(), dict(attrs).get("href"))
Links().feed('<p>See <a href="/docs?a=1&amp;b=2">docs</a>\nor <A HREF=faq.html>the FAQ</A><a name=x></a>')

# %% convert between naming styles
import re
for name in ["parseHTTPResponse", "userID", "XMLHttpRequest2"]:
    snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    print(snake, snake.title().replace("_", ""), snake.replace("_", "-"))

# %% break a Caesar cipher
secret = "Wkh vklsphqw duulyhv dw wkh hdvwhuq jdwh dw vhyhq"
def shift(text, n):
    return "".join(chr((ord(c) - 97 - n) % 26 + 97) if c.isalpha() else c for c in text.lower())
best = max(range(26), key=lambda n: sum(c in "etaoins" for c in shift(secret, n)))
print(best, shift(secret, best))

# %% decode a JWT's payload
import base64, json
token = "eyJhbGciOiJub25lIn0.eyJzdWIiOiI0MiIsInJvbGUiOiJyZWFkZXIifQ."
for part in token.split(".")[:2]:
    print(json.loads(base64.urlsafe_b64decode(part + "=" * (-len(part) % 4))))

# %% mask card and phone numbers
import re
note = "Call 555-013-2244 about card 4000 1234 5678 9010, or mail ann@shop.test."
note = re.sub(r"\b(?:\d{4} ){3}(\d{4})\b", r"**** \1", note)
print(re.sub(r"\d{3}-\d{3}-\d{4}|\S+@\S+\w", "[removed]", note))

# %% suggest a command for a typo
from difflib import get_close_matches
commands = ["checkout", "cherry-pick", "commit", "status", "stash", "rebase"]
print({typo: get_close_matches(typo, commands, 2) for typo in ["comit", "stats", "zzz"]})

# %% build a Markdown table of contents
doc = "# Guide\ntext\n## Install it\n```\n# not a heading\n```\n### On Linux\n## Use"
fenced = False
for line in doc.splitlines():
    fenced ^= line.startswith("```")
    if line.startswith("#") and not fenced:
        marks, title = line.split(" ", 1)
        print("  " * (len(marks) - 1) + f"- [{title}](#{title.lower().replace(' ', '-')})")

# %% repair mojibake
broken = "cafÃ© â€” naÃ¯ve"
fixed = broken.encode("cp1252").decode("utf-8")
print(fixed, len(broken), len(fixed), fixed.encode("utf-16-le").hex()[:16])

# %% fill in a letter template
from string import Template
letter = Template("Dear $name, your order ${order}A of $$$total ships $when.")
print(letter.safe_substitute(name="Ola", order=118, total="41.90"))

# %% strip tracking parameters from a URL
from urllib.parse import parse_qsl, urlencode, urlsplit
parts = urlsplit("https://shop.test/a b?id=7&utm_source=mail&q=red+shoes#top")
kept = [(k, v) for k, v in parse_qsl(parts.query) if not k.startswith("utm_")]
print(parts._replace(query=urlencode(kept), fragment="").geturl())

# %% read a multipart email
from email import message_from_string, policy
raw = ("From: =?utf-8?q?Ren=C3=A9?= <rene@mail.test>\nSubject: Figures\n"
       "Content-Type: multipart/alternative; boundary=B\n\n--B\nContent-Type: text/plain\n\nSee below.\n"
       "--B\nContent-Type: text/html\n\n<b>See below.</b>\n--B--\n")
message = message_from_string(raw, policy=policy.default)
print(message["from"].addresses[0].display_name, message.get_body(("plain",)).get_content())

# %% score readability
import re
text = "Caching is easy. Invalidation, unfortunately, requires considerable deliberation."
words = re.findall(r"\w+", text)
syllables = sum(max(1, len(re.findall(r"[aeiouy]+", w.lower()))) for w in words)
print(round(206.835 - 1.015 * len(words) / text.count(".") - 84.6 * syllables / len(words), 1))

# %% spell out a number
ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()
TENS = "_ _ twenty thirty forty fifty sixty seventy eighty ninety".split()
def spell(n):
    for size, name in [(10**6, "million"), (1000, "thousand"), (100, "hundred")]:
        if n >= size:
            return f"{spell(n // size)} {name}" + (f" {spell(n % size)}" if n % size else "")
    return ONES[n] if n < 20 else TENS[n // 10] + (f"-{ONES[n % 10]}" if n % 10 else "")
print(spell(4_030_719))

# %% sort file names naturally
import re
names = ["img12.png", "img2.png", "IMG1.png", "img2b.png", "notes.txt"]
print(sorted(names, key=lambda s: [int(t) if t.isdigit() else t.lower() for t in re.split(r"(\d+)", s)]))

# %% list a module's functions
import ast
source = "import os\ndef load(path, *, strict=False):\n    'Reads it.'\nclass A:\n    async def save(self): pass\n"
for node in ast.walk(ast.parse(source)):
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
        print(node.lineno, node.name, ast.unparse(node.args), ast.get_docstring(node))

# %% find invisible characters
import unicodedata
for i, c in enumerate("pay\u200bpal\u00a0l\u043egin"):
    if ord(c) > 127:
        print(i, f"U+{ord(c):04X}", unicodedata.name(c), unicodedata.category(c))

# %% check a webhook's signature
import hashlib, hmac
body = b'{"event":"paid","id":91}'
signature = hmac.new(b"test-key", body, hashlib.sha256).hexdigest()
print(signature, hmac.compare_digest(signature, signature.upper().lower()))

# %% rank documents by TF-IDF
import math
docs = ["the cat sat on the mat", "the dog chased the cat", "stock prices fell on monday"]
def score(query, doc):
    words = doc.split()
    return sum(words.count(t) / len(words) * math.log(len(docs) / (1 + sum(t in d.split() for d in docs)) + 1) for t in query.split())
for doc in sorted(docs, key=lambda d: -score("dog cat", d)):
    print(f"{score('dog cat', doc):.3f} {doc}")

# %% strip comments from Python source
import io, tokenize
source = 'url = "a#b"  # the anchor\n# gone\nprint(url)\n'
tokens = [t for t in tokenize.generate_tokens(io.StringIO(source).readline) if t.type != tokenize.COMMENT]
print(tokenize.untokenize(tokens))

# %% quote a command line
import shlex
words = shlex.split('''convert "my photo.jpg" -resize '50%' out\\ file.png''')
print(words, shlex.join(words + ["it's"]), sep="\n")
