const values = [12.5, 7.25, 1003, 42, 0.125, 88.8, 19];
const mean = values.reduce((a, b) => a + b) / values.length;
const deviation = Math.sqrt(values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / values.length);
console.log({ mean, deviation, median: values.toSorted((a, b) => a - b)[3], asText: values.toSorted() });
console.log((1234567.5).toLocaleString(), (-1000).toLocaleString("en-US"), Math.round(-2.5), Math.log10(1000), 0.1 + 0.2);
