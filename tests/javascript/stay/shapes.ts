abstract class Shape<Unit = number> implements Iterable<string> {
  private static made: number = 0;
  declare note: string;
  protected tags!: string[];
  label?: string;
  constructor(public readonly name: string) {
    Shape.made++;
  }
  abstract area(): Unit;
  public *[Symbol.iterator](): Iterator<string> {
    yield `${this.name}: ${this.area()}`;
  }
}
class Square extends Shape<number> {
  constructor(private side: number, public colour?: string) {
    super("square")
  }
  scale(by: number): Square;
  scale(by: string): Square;
  scale(this: Square, by: number | string) {
    return new Square(this.side * +by);
  }
  override area(): number {
    return this.side ** 2;
  }
}
console.log(new Square(3, "red"), ...new Square(2).scale("2"));
