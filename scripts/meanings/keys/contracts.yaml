ContractSpec:
  contract: Its name, by default the file's
  description: A paragraph for the report
  target: The storage of every test that names none in the contract
  gpus: The GPUs of every test that gives no number in the contract
  repeats: How many times each test runs, up to 1,000
  tests: The list of tests
TestSpec:
  run: A shipped pattern's name, a file relative to the contract, or a pattern written in place
  name: The test's name, by default the pattern's
  description: A sentence for the report
  set: Keys to change in the pattern, as `--set` would
  repeats: The test's own number of repeats
  require: Its clauses, beside those of its pattern. On the same [metric](metrics.md), the test's clause wins
