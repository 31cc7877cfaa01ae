import { join, type ParsedPath } from "node:path";
import { Stats } from "node:fs";
import type { Missing } from "./nowhere";

export type Result<T> = { ok: true; value: T } | { ok: false; why: string };
declare const unused: ParsedPath | Stats | Missing;
namespace Only { export type Types = 1; }

const attempt = async <T,>(action: () => T | Promise<T>): Promise<
  Result<T>
> => {
  try {
    return { ok: true, value: await action() };
  } catch (error: unknown) {
    return { ok: false, why: (error as Error).message };
  }
};
const isOk = <T,>(result: Result<T>): result is Extract<Result<T>, { ok: true }> => result.ok;
const all = [await attempt(() => join("a", "b")), await attempt((): never => { throw new Error("no"); })];
console.log(all, all.filter(isOk).length, new Map<string, Array<number>>());
