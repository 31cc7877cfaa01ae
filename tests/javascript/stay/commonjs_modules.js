const { convert } = require("../helpers/units.cjs");

if (require.main === module) console.log(convert(26.2, "mile", "km"), require("../helpers/factors"), this === module.exports);
console.log(require("path").relative(process.cwd(), __filename), process.env.HOME, process.platform, require("os").EOL);
