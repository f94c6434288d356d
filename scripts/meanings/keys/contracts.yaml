ContractSpec:
  contract: Its name, by default the file's
  description: A paragraph for the report
  target: The storage of every test that does not write its own in the contract
  gpus: The same for the number of GPUs
  repeats: How often each test runs
  tests: The list of tests
TestSpec:
  run: A shipped pattern's name, a file relative to the contract, or a pattern written in place
  name: What the report calls the test, by default the pattern's name
  description: A sentence for the report
  set: Keys to change in the pattern, as `--set` would
  repeats: The test's own number of repeats
  require: Its clauses, beside those of its pattern
