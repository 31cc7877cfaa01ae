const dive = () => dive() + 1;
try {
  dive();
} catch (error) {
  console.log(error.name);
}
