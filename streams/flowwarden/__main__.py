from flowwarden.commands import main

main()
