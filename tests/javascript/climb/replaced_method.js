Array.prototype.join = () => "replaced";
console.log([1, 2].join(), [1, 2], { a: [3] });
