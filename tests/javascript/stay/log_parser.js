const line = /^(?<time>\S+) \[(?<level>[A-Z]+)\] (?<message>.*?)(?: \((?<took>\d+)ms\))?$/;
for (const text of ["10:02 [INFO] started (12ms)", "10:03 [ERROR] disk is full", "noise"]) console.log(line.exec(text));
console.log("2024-05-06".replace(/(?<y>\d+)-(\d+)-(\d+)/, "$3.$2.$<y>"), "aBcD".split(/(?=[A-Z])/), /a/giu, "$5".match(/(?<=\$)\d/).index);
