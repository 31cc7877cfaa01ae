class ValidationError extends Error {
  constructor(field, options) {
    super(`${field} is missing`, options);
    this.name = "ValidationError";
    this.field = field;
    Error.captureStackTrace(this, ValidationError);
  }
}
try {
  throw new ValidationError("email", { cause: new RangeError("empty") });
} catch (error) {
  console.log(`${error}`, error.cause.message, JSON.stringify(error), error instanceof Error);
  console.error("failed:", error.message);
} finally {
  process.exitCode = 3;
}
process.on("exit", (code) => console.log("leaving with", code));
