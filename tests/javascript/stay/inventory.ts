interface Item {
  readonly name: string;
  count?: number;
}
type Stock = Record<string, number>;
enum Level { Low, Enough = 10, Plenty, Twice = Enough * 2 }
const enum Unit { Box = "box", "Half box" = `half` }

const items = [{ name: "bolt", count: 12 }, { name: "gear" }] as const satisfies readonly Item[];
function stockOf<T extends Item>(list: readonly T[], usual: number = 1): Stock {
  return Object.fromEntries(list.map(({ name, count }: T): [string, number] => [name, count ?? usual]));
}
console.log(stockOf<Item>(items), Level, Level[Level.Plenty], Unit["Half box"], (<any>items)[0]!.name);
