const bytes = Buffer.from("héllo wörld ✓?>");
for (const name of ["hex", "base64", "base64url", "latin1", "ascii"]) {
  console.log(JSON.stringify(bytes.toString(name)), Buffer.from(bytes.toString(name), name).equals(bytes));
}
const header = Buffer.alloc(8);
header.writeInt16LE(-2, header.writeUInt32BE(0xcafe));
console.log(header, header.readUInt16BE(2), header.slice(2, 4), JSON.stringify(header), { in: [Buffer.alloc(0), Buffer.alloc(52, 1)] });
console.log(Buffer.concat([header, bytes]).indexOf("wö"), Buffer.byteLength("é"), bytes.map((it) => it ^ 1).at(0), `${bytes}`);
console.log(new TextEncoder().encode("é\ud800"), new TextDecoder().decode(bytes), btoa("ab"), atob("YQ=="), atob("YWI"));
