from skyloupe.interfaces.cli import main

main()
