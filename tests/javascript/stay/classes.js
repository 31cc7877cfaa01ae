class Account {
  static #opened = 0;
  #balance = 0;
  history = [];
  constructor(owner) {
    this.owner = owner;
    this.number = ++Account.#opened;
  }
  get balance() {
    return this.#balance;
  }
  add(amount) {
    this.history.push({ amount, after: (this.#balance += amount) });
    return this;
  }
}
class Savings extends Account {
  rate = 0.02;
}
console.log(new Account("Ada").add(5).add(-2), new Savings("Bo"), Account, Savings, new Account("x").add(1).balance);
