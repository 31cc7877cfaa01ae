export const [first, { second: [second] }, third = 3, ...rest] = [1, { second: [2] }];
