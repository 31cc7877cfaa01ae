console.log(new Uint8Array(Buffer.from("abc").buffer).length);
