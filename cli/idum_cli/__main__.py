from idum_cli.main import main

main()
