# Whether one GPU sees at once what another has written, overwritten or deleted
pattern: consistency
