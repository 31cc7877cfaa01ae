const start = new Date("2024-02-28T22:30:00+02:00");
const next = new Date(start);
next.setDate(next.getDate() + 2);
console.log(start, `${next}`, next.toDateString(), next.toUTCString(), next.toTimeString(), (next - start) / 864e5, next.getDay());
console.log(new Date(2023, 13, 0), new Date(NaN), Date.UTC(99), start.getTimezoneOffset(), new Date(-1e14));
console.log(["2024", "2024-03", "2023-02-31", "2024-03-10 08:05", "2024-03-10T08:05:09.98765Z", "2024-03-10T08:05:09.5-03:30"].map(Date.parse));
