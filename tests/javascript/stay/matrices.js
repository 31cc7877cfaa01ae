const make = (size, cell) => Array.from({ length: size }, (_, row) => Array.from({ length: size }, (_, column) => cell(row, column)));
const times = (a, b) => make(a.length, (row, column) => a[row].reduce((sum, value, at) => sum + value * b[at][column], 0));
const hilbert = make(4, (row, column) => 1 / (row + column + 1));
console.log(times(hilbert, hilbert), make(8, (row, column) => row * column));
