const url = new URL("HTTPS://user:pw@Example.test:443/a/./b/../c d/é?q=1 2&tag=x&tag=y+z#top");
console.log(url, JSON.stringify({ url }), url.searchParams.getAll("tag"), Object.fromEntries(url.searchParams));
url.searchParams.set("tag", "a&b~");
url.searchParams.delete("q");
url.pathname = "new?";
url.hash = "";
console.log(url.href, `${new URLSearchParams({ a: 1, b: "ü %" })}`, new URLSearchParams("?a=%zz&b"), URL.canParse("no"));
console.log(["", "..", "../x/", "?", "?z", "#h", "//other.test:81", "/r/.", "a//b"].map((it) => new URL(it, "http://h.test/p/q?s#f").href));
try {
  new URL("no url");
} catch (error) {
  console.log(error.message, { ...error });
}
