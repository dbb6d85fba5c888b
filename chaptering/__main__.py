from chaptering.cli import main

main()
